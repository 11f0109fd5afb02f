// Without this attribute, JupyterLab intercepts the arrow keys, Enter and letters on a focused list or button.
function render({ el, signal }) {
  const suppressShortcuts = (event) => {
    if (el.parentElement?.contains(event.target)) event.target.dataset.lmSuppressShortcuts = "true";
  };
  document.addEventListener("focusin", suppressShortcuts, { signal });
}

export default { render };
