// The annotation table: the rows that the project had, and the reviewed videos' in place of their own.

const BASIC_COLUMNS = ["video", "task", "step", "start", "end"];

function reviewedRows(video) {
  const review = reviewOf(video);
  const about = { ...sharedCells(video.rows), video: video.cell, task: articles[review.article].title };
  const rows = joined(review.stretches.filter((stretch) => !stretch.unmarked)).map((stretch) => {
    const { start, end, article, name } = stretch;
    // A table gives a video one task. So a step of another is no step there, and is named in a note.
    if (isStep(stretch) && article !== review.article) {
      return { ...about, step: "", start, end, note: `${articles[article]?.title}: ${name}` };
    }
    // A stretch that was annotated before keeps its row's other cells.
    const [, , , row] = video.given?.stretches.find(([from, to, was]) => was === name && from < end && to > start) ?? [];
    return { ...video.rows[row], ...about, step: name ?? "", start, end };
  });
  return rows.length ? rows : [about];
}

// The cells that belong to the whole video, such as its split.
function sharedCells(rows) {
  const others = Object.entries(rows[0] ?? {}).filter(([column]) => !BASIC_COLUMNS.includes(column));
  const shared = others.filter(([column, cell]) => rows.every((row) => row[column] === cell));
  return { ...Object.fromEntries(shared), split: rows.find((row) => row.split)?.split };
}

function tableText() {
  const isNew = (video) => reviewOf(video).reviewed && (reviewOf(video).edited || !video.given);
  const rows = [...data.table.otherRows, ...videos.flatMap((video) => (isNew(video) ? reviewedRows(video) : video.rows))];
  const columns = [...new Set([...data.table.columns, ...(rows.some((row) => row.note) ? ["note"] : [])])];
  const needsUnit = (column) => data.table.countsFrames && (column === "start" || column === "end");
  const header = columns.map((column) => (needsUnit(column) ? `${column} (s)` : column));
  const lines = [header, ...rows.map((row) => columns.map((column) => (Object.hasOwn(row, column) ? row[column] : "")))];
  return lines.map((cells) => cells.map(csvCell).join(",") + "\r\n").join("");
}

// The apostrophe keeps a spreadsheet from running text as a formula. Paprika takes it off again.
function csvCell(value = "") {
  if (typeof value === "number") return String(value);
  const text = /^'*[\s=+\-@]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadTable() {
  const text = tableText();
  // Without the mark, Excel reads anything but ASCII in a local code page.
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  element("a", { href, download: data.table.name }).click();
}
