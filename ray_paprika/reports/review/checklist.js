// The open video's checklist, and the notes above it.

const STATUS_WORDS = { done: "done", skipped: "skipped", out_of_order: "out of order", not_yet: "not yet", unmarked: "not marked" };

function drawChecklist() {
  const rows = checklistOf(view.video);
  const hasSeveral = new Set(rows.map((row) => row.article)).size > 1;
  const lines = rows.flatMap((row) => {
    const title = element("td", { colSpan: 4 }, articles[row.article].title);
    const heading = hasSeveral && row.number === 0 ? [element("tr", { className: "heading" }, title)] : [];
    return [...heading, checklistLine(row)];
  });
  byId("checklist").replaceChildren(...lines);
  byId("checklist").closest("section").hidden = !lines.length;
  const { next } = view.video;
  byId("next").textContent = next.length ? `Predicted to come next: ${next.join("; ")}` : "";
}

function checklistLine(row) {
  const { stretches } = reviewOf(view.video);
  const chip = element("span", { className: "chip", style: { background: colourOf(row.article, row.number) } }, row.number + 1);
  const status = [tag(row.status, STATUS_WORDS[row.status])];
  if (row.status === "out_of_order" && row.precondition) {
    const side = orderOf(stretches, row.name, row.precondition) > 0 ? "before" : "after";
    status.push(element("span", { className: "why" }, `belongs ${side}: ${row.precondition}`));
  }
  const times = joined(row.times).map(({ start, end }) => {
    const onclick = () => select(stretches.indexOf(row.times.find((stretch) => stretch.start === start)));
    return element("button", { className: "number", onclick }, `${clock(start)}\u2013${clock(end)}`);
  });
  return element(
    "tr",
    { className: row.times.includes(stretches[view.selected]) ? "current" : "" },
    element("td", {}, chip, row.name),
    element("td", {}, ...status),
    element("td", { className: "number" }, percent(row.chance)),
    element("td", {}, ...times),
  );
}

function drawNotes() {
  const { video } = view;
  const review = reviewOf(video);
  const steps = review.stretches.filter(isStep);
  const notes = [];
  if (video.warning && !video.given && (review.article === null || video.article !== null)) notes.push(video.warning);
  if (review.article === null) {
    notes.push(`Choose this video's task to mark its steps. The nearest is \u201c${articles[video.nearest].title}\u201d.`);
  }
  if (video.given) notes.push("This timeline starts from the project's annotations. The strip below it is the prediction.");
  if (steps.some((stretch) => stretch.article !== review.article)) {
    notes.push("This video shows two tasks. The table holds one, so the other's steps are saved as no step, with a note.");
  }
  if (steps.some((stretch) => numberOf(stretch) < 0)) {
    notes.push("Some stretches have names that the article lacks. Rename them, or training will refuse the table.");
  }
  if (!browserKeepsEdits) notes.push("This browser does not keep your edits. Save the table before you leave.");
  byId("notes").replaceChildren(...notes.map((note) => element("p", {}, note)));
}
