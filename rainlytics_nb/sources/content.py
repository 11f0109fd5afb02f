"""Streams a log object's content in chunks, decompressing, hashing and decoding it."""

import codecs
from collections.abc import Callable, Iterator
from io import IncrementalNewlineDecoder
from itertools import chain
from typing import BinaryIO

from isal import isal_zlib
from xxhash import xxh3_128

_READ_BYTES = 128 * 1024
_CHUNK_BYTES = 1024 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WBITS = 31
_MAGIC_BYTES = 4
# Even one line repeated exactly compresses only about 300 times.
_MAX_COMPRESSION_RATIO = 500
_RATIO_CHECK_MIN_BYTES = 16 * 1024 * 1024
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

# Undecodable input becomes the byte 0xFF, so that the parser rejects only its row. Decoding with "surrogateescape"
# would raise an error for invalid UTF-16.
_MARK_INVALID = "rainlytics_nb.mark_invalid"
codecs.register_error(_MARK_INVALID, lambda error: ("\udcff", error.end))


class ObjectContent:
    """A single-use iterable of decompressed chunks. Corrupt data ends the iteration early and sets `error`."""

    def __init__(self, stream: BinaryIO, on_read: Callable[[int], None]) -> None:
        self.stream = stream
        self.error: str | None = None
        self._on_read = on_read
        self._hash = xxh3_128()
        self._bytes_read = 0
        self.magic, self._chunks = _peek_magic(self._read_chunks())
        self.is_gzipped = self.magic.startswith(_GZIP_MAGIC)
        if self.is_gzipped:
            self.magic, self._chunks = _peek_magic(self._decompress_chunks(self._chunks))

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self._hash.update(chunk)
            yield chunk

    def read_text(self) -> Iterator[bytes]:
        """Yield the content as UTF-8 with LF line ends and no byte-order marks. Concatenated files have several."""
        encoding = "utf-16" if self.magic.startswith(_UTF16_BOMS) else "utf-8"
        decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(_MARK_INVALID), translate=True)
        for chunk in chain(filter(None, self), [b""]):
            # Decoding would not change what CloudFront writes, and takes half as long as decompressing it.
            if encoding == "utf-8" and chunk.isascii() and b"\r" not in chunk and decoder.getstate() == (b"", 0):
                yield chunk
            else:
                yield decoder.decode(chunk, final=not chunk).replace("\ufeff", "").encode(errors="surrogateescape")

    def compute_digest(self) -> str:
        """Consume any remaining chunks and return the hash of the whole content."""
        for chunk in self._chunks:
            self._hash.update(chunk)
        return self._hash.hexdigest()

    def _read_chunks(self) -> Iterator[bytes]:
        while chunk := self.stream.read(_READ_BYTES):
            self._bytes_read += len(chunk)
            self._on_read(len(chunk))
            yield chunk

    def _decompress_chunks(self, compressed_chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Unlike gzip.open, this yields all data before a truncation, and has little overhead for a tiny file."""
        decompressor, output_bytes = isal_zlib.decompressobj(_GZIP_WBITS), 0
        for compressed in compressed_chunks:
            while True:
                if decompressor.eof:
                    if not (compressed := compressed.lstrip(b"\0")):
                        break
                    decompressor = isal_zlib.decompressobj(_GZIP_WBITS)
                try:
                    chunk = decompressor.decompress(compressed, _CHUNK_BYTES)
                except isal_zlib.error:  # type: ignore[misc]  # isal's stub declares an instance
                    self.error = "the gzip data is damaged, so rows may be missing: download it again"
                    return
                output_bytes += len(chunk)
                if output_bytes > max(_RATIO_CHECK_MIN_BYTES, _MAX_COMPRESSION_RATIO * self._bytes_read):
                    self.error = (
                        f"it inflates over {_MAX_COMPRESSION_RATIO} times, which no log does, so the rest was not read"
                    )
                    return
                yield chunk
                compressed = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
                if not compressed and len(chunk) < _CHUNK_BYTES:
                    break
        if not decompressor.eof:
            self.error = "the gzip data is cut short, so its last rows may be missing: download it again"


def _peek_magic(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the first `_MAGIC_BYTES` bytes, and an iterator that still yields all of the data."""
    prefix = b""
    while len(prefix) < _MAGIC_BYTES and (chunk := next(chunks, None)) is not None:
        prefix += chunk
    return prefix[:_MAGIC_BYTES], chain((prefix,), chunks)
