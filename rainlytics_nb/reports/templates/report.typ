// All content arrives as JSON strings, which Typst never parses as markup.
#let report = json(bytes(sys.inputs.report))

#let text-color = rgb("#16202e")
#let muted = rgb("#5d6879")
#let accent = rgb("#1f66b8")
#let border = 0.5pt + rgb("#d9dee6")
#let verdict-colors = ("": text-color, good: rgb("#08734f"), bad: rgb("#b8400c"), warning: rgb("#8a6100"), level: muted)

#set document(title: report.title + " · " + report.period)
#set text(
  font: ("Inter", "Helvetica Neue", "Segoe UI", "Liberation Sans", "Arial", "Noto Sans", "DejaVu Sans"),
  size: 8.5pt,
  fill: text-color,
  number-width: "tabular",
  ligatures: false,
)
#set par(leading: 0.62em)
#set block(spacing: 0pt)

// Truncate in the middle, because similar paths usually differ at the end.
#let truncate-to-width(label, width) = {
  if measure(label).width <= width { return label }
  let clusters = label.clusters()
  let shorten(length) = {
    let tail = calc.floor(length * 0.4)
    clusters.slice(0, length - tail).sum(default: "") + "…" + clusters.slice(clusters.len() - tail).sum(default: "")
  }
  let (low, high) = (0, clusters.len() - 1)
  while low < high {
    let middle = calc.ceil((low + high) / 2)
    if measure(shorten(middle)).width <= width { low = middle } else { high = middle - 1 }
  }
  shorten(low)
}

// Insert zero-width spaces, because a long path has no spaces at which a line can break.
#let allow-wrapping(string) = string.replace(regex("\S{28,}"), match => match.text.clusters().join("\u{200b}"))

#set page(
  paper: "a4",
  margin: (x: 17mm, top: 17mm, bottom: 19mm),
  background: context if here().page() == 1 { place(top, rect(width: 100%, height: 2.2mm, fill: accent)) },
  footer: {
    set text(7.5pt, fill: muted)
    context truncate-to-width(report.title + " · " + report.period, 150mm)
    h(1fr)
    context counter(page).display("1 / 1", both: true)
  },
)
#show heading: it => block(above: 22pt, below: 11pt, width: 100%, sticky: true, stroke: (top: 0.6pt + text-color), inset: (top: 9pt), text(13.5pt, it.body))

#let render-cells(cells, weight: "regular") = cells.map(cell => text(
  if cell.verdict == "" { 8.5pt } else { 7.8pt },
  fill: verdict-colors.at(cell.verdict),
  weight: weight,
  cell.text,
))

#let render-bar(row) = layout(size => {
  let max-width = size.width - 10pt
  let detail = if row.detail == "" { 0pt } else { calc.min(measure(row.detail).width + 7pt, calc.max(0.4 * max-width, max-width - measure(row.label).width)) }
  block(width: 100%, height: 13pt, {
    place(rect(width: calc.max(row.bar * size.width, 1pt), height: 100%, radius: 2pt, fill: rgb("#e2edfb")))
    place(horizon, dx: 5pt, box(width: 2 * size.width, {
      truncate-to-width(row.label, max-width - detail)
      if row.detail != "" { h(6pt) + text(fill: muted, truncate-to-width(row.detail, detail - 6pt)) }
    }))
  })
})

#let render-ranking(it, is-full-width) = table(
  columns: (1fr, ..it.headings.map(_ => auto)),
  align: (x, y) => if x == 0 { left } else { right } + if y == 0 { bottom } else { horizon },
  stroke: none,
  inset: (x, y) => (
    left: if x == 0 { 0pt } else if is-full-width { 18pt } else { 8pt },
    right: 0pt,
    top: if y == 1 { 3pt } else if y > it.rows.len() { 5pt } else { 0.6pt },
    bottom: if y == 0 { 5pt } else if y == it.rows.len() { 3pt } else { 0.6pt },
  ),
  table.header(text(9.5pt, weight: "bold", allow-wrapping(it.title)), ..it.headings.map(text.with(7.2pt, fill: muted))),
  table.hline(stroke: border),
  ..it.rows.map(row => (render-bar(row), ..render-cells(row.cells))).flatten(),
  ..if it.total != none {
    (table.hline(stroke: border), h(5pt) + strong(it.total.label), ..render-cells(it.total.cells, weight: "bold"))
  },
)

#let render-column-group(it) = layout(size => {
  let lines = (..it.rows, ..if it.total != none { (it.total,) })
  // Divide the width in proportion to each column's longest text. Headings and long cells can wrap.
  let widths = it.headings.enumerate().map(((x, heading)) => {
    let texts = (..heading.split(" "), ..lines.map(line => line.at(x)))
    calc.min(measure(texts.sorted(key: str.len).last()).width, 170pt) + 16pt
  })
  let scale-factor = calc.min(size.width / widths.sum(), 1)
  set text(size: scale-factor * 1em)
  table(
    columns: widths.map(width => width / 1pt * 1fr),
    align: (x, y) => if it.is_numeric.at(x) { right } else { left } + if y == 0 { bottom } else { top },
    stroke: (x, y) => if y > 0 { (top: border) },
    inset: (x, y) => (left: if x == 0 { 0pt } else { scale-factor * 10pt }, right: 0pt, y: 4.5pt),
    table.header(..it.headings.map(heading => text(0.85em, fill: muted, allow-wrapping(heading)))),
    ..it.rows.flatten().map(allow-wrapping),
    ..if it.total != none { it.total.map(strong) },
  )
})

#let render-table(it, is-full-width) = for group in it.column_groups { block(below: 14pt, breakable: group.rows.len() > 12, render-column-group(group)) }

#let render-cards(it, is-full-width) = grid(
  columns: (1fr,) * it.column_count,
  gutter: 7pt,
  ..it.cards.map(card => block(width: 100%, fill: rgb("#f3f5f9"), radius: 5pt, inset: (x: if it.column_count > 3 { 9pt } else { 12pt }, y: 11pt), stack(
    spacing: 8pt,
    text(fill: muted, card.label),
    text(if it.column_count > 3 { 15pt } else { 21pt }, weight: "bold", card.value),
    ..if it.cards.any(card => card.mark != none) {
      (text(if it.column_count > 3 { 7pt } else { 8.5pt }, if card.mark == none { hide[0] } else {
        text(fill: verdict-colors.at(card.mark.verdict), weight: "bold", card.mark.text) + " " + text(fill: muted, card.detail)
      }),)
    },
  ))),
)

#let render-chart(it, is-full-width) = layout(size => {
  let create-image = image.with(bytes(it.svg), format: "svg", alt: it.description)
  let natural-size = measure(create-image())
  create-image(width: natural-size.width * calc.min(size.width / natural-size.width, 220mm / natural-size.height, 1))
})

#let render-text(it, is-full-width) = {
  set text(10pt)
  set par(spacing: 1.15em, leading: 0.68em)
  for paragraph in it.paragraphs { par(allow-wrapping(paragraph)) }
}

#let render-facts(it, is-full-width) = {
  if it.title != "" { block(width: 100%, below: 7pt, inset: (top: 0.6pt, bottom: 5pt), stroke: (bottom: border), text(9.5pt, weight: "bold", it.title)) }
  grid(
    columns: (36mm, 1fr),
    row-gutter: 8pt,
    ..it.facts.map(((label, value)) => (text(fill: muted, label), allow-wrapping(value))).flatten(),
  )
}

#let renderers = (ranking: render-ranking, table: render-table, cards: render-cards, chart: render-chart, text: render-text, facts: render-facts)

#let render-block(it, is-full-width) = {
  renderers.at(it.kind)(it, is-full-width)
  if it.at("caption", default: "") != "" { block(above: 8pt, text(7.5pt, fill: muted, it.caption)) }
}

#grid(
  columns: (1fr, auto),
  column-gutter: if report.logo == none { 0pt } else { 10mm },
  stack(
    spacing: 10pt,
    text(7.5pt, fill: accent, weight: "bold", tracking: 0.1em, upper[Web analytics report]),
    par(leading: 11pt, text(if report.title.len() > 36 { 19pt } else { 25pt }, weight: "bold", allow-wrapping(report.title))),
    v(2pt) + text(13.5pt, report.period),
    text(fill: muted, allow-wrapping(report.scope.join(" · "))),
  ),
  if report.logo != none { image(bytes(report.logo.svg), format: "svg", alt: "Logo", width: calc.min(45mm, 13mm * report.logo.aspect_ratio)) },
)

#for section in report.sections {
  heading(allow-wrapping(section.title))
  for (index, row) in section.rows.enumerate() {
    let is-breakable = row.first().kind == "text" or row.first().at("is_long", default: false)
    // The definitions block has no heading, so it must not start a page.
    let sticky = row.first().kind == "facts" and index + 1 < section.rows.len()
    block(above: if index > 0 { 16pt } else { 0pt }, width: 100%, breakable: is-breakable, sticky: sticky, if row.len() == 1 { render-block(row.first(), true) } else {
      grid(columns: (1fr, 1fr), column-gutter: 8mm, ..row.map(it => render-block(it, false)))
    })
  }
}
