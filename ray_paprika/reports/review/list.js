// The list of videos. Only the rows in sight exist, so its length hardly matters.

const ROW_HEIGHT = 72;

function deviationsOf(video) {
  const statuses = checklistOf(video).map((row) => row.status);
  const count = (wanted) => statuses.filter((status) => status === wanted).length;
  return { skipped: count("skipped"), early: count("out_of_order") };
}

function confidenceOf(video) {
  const seconds = video.stretches.map(([start, end, , confidence]) => (end - start) * confidence);
  return seconds.reduce((sum, part) => sum + part, 0) / video.duration;
}

const FILTERS = {
  all: () => true,
  doubtful: () => true,
  deviating: (video) => reviewOf(video).article === null || Object.values(deviationsOf(video)).some(Boolean),
  open: (video) => !reviewOf(video).reviewed && !video.given,
  reviewed: (video) => reviewOf(video).reviewed || video.given,
};

function filterList() {
  const [words, filter] = [byId("find").value.trim().toLowerCase(), byId("filter").value];
  const textOf = (video) => `${video.id}\n${articles[reviewOf(video).article]?.title ?? ""}`.toLowerCase();
  view.listed = videos.filter((video) => textOf(video).includes(words) && FILTERS[filter](video));
  if (filter === "doubtful") {
    const confidence = new Map(view.listed.map((video) => [video, confidenceOf(video)]));
    view.listed.sort((a, b) => confidence.get(a) - confidence.get(b));
  }
  byId("list").scrollTop = 0;
  drawList();
}

function drawList() {
  const [list, holder] = [byId("list"), byId("list-rows")];
  holder.style.height = `${view.listed.length * ROW_HEIGHT}px`;
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 2);
  const inSight = view.listed.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 5);
  const rows = inSight.map((video, offset) => listRow(video, first + offset));
  holder.replaceChildren(...(rows.length ? rows : [element("p", { className: "quiet" }, "No video matches.")]));
}

function listRow(video, place) {
  const review = reviewOf(video);
  const { skipped, early } = deviationsOf(video);
  const tags = [];
  if (review.reviewed) tags.push(tag("reviewed", "reviewed"));
  else if (review.edited) tags.push(tag("", "edited"));
  else if (video.given) tags.push(tag("reviewed", "annotated"));
  if (skipped) tags.push(tag("skipped", `${skipped} skipped`));
  if (early) tags.push(tag("out_of_order", `${early} out of order`));
  if (review.article === null) tags.push(tag("doubt", "fits no article"));
  else if (!skipped && !early) tags.push(tag("", "no deviation"));
  const properties = { className: "video", title: video.id, ariaCurrent: String(video === view.video) };
  return element(
    "button",
    { ...properties, style: { top: `${place * ROW_HEIGHT}px` }, onclick: () => openVideo(video) },
    element("span", {}, video.id),
    element("span", { className: "quiet" }, articles[review.article]?.title ?? "No task"),
    element("span", {}, ...tags),
  );
}

function scrollListTo(video) {
  const [list, top] = [byId("list"), view.listed.indexOf(video) * ROW_HEIGHT];
  if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
}
