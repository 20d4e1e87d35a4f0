// What the reviewer can do, and the keys and buttons that do it.

const player = byId("player");
let hasUnsavedEdits = false;

function openVideo(video) {
  Object.assign(view, { video, selected: 0, time: 0, zoom: 1 });
  history.replaceState(null, "", `#${encodeURIComponent(video.id)}`);
  showPlayer(video.openedFile ?? video.link, "There is no video file to play.");
  scrollListTo(video);
  drawAll();
}

function showPlayer(address, whyNot) {
  player.hidden = !address;
  byId("no-player").hidden = Boolean(address);
  byId("why-no-player").textContent = whyNot;
  if (address) player.src = address;
  else player.removeAttribute("src");
  player.load();
}

function drawAll() {
  const reviewed = videos.filter((video) => reviewOf(video).reviewed).length;
  byId("progress").textContent = `${reviewed.toLocaleString("en")} of ${counted(videos.length, "video")} reviewed`;
  drawList();
  drawVideo();
}

function drawVideo() {
  const { video } = view;
  const review = reviewOf(video);
  view.selected = Math.max(0, Math.min(view.selected, review.stretches.length - 1));
  byId("video-id").textContent = byId("video-id").title = video.id;
  byId("task").value = review.article ?? "";
  byId("undo").disabled = !video.past?.length;
  byId("redo").disabled = !video.future?.length;
  byId("reset").disabled = !review.edited;
  byId("reviewed").textContent = review.reviewed ? "\u2713 Reviewed" : "Mark reviewed";
  byId("reviewed").ariaPressed = String(review.reviewed);
  drawNotes();
  drawChecklist();
  drawTimeline();
  drawEditor();
}

function seek(time) {
  view.time = Math.max(0, Math.min(time, view.video.duration));
  if (!player.hidden) player.currentTime = view.time;
  drawPlayhead();
}

function select(index) {
  const stretch = reviewOf(view.video).stretches[index];
  if (!stretch) return;
  view.selected = index;
  seek(stretch.start);
  drawVideo();
}

function openNeighbour(step) {
  const video = view.listed[view.listed.indexOf(view.video) + step];
  if (video) openVideo(video);
}

function afterChange() {
  hasUnsavedEdits = true;
  say("");
  drawAll();
}

function edit(stretches, changes = {}) {
  change(view.video, { stretches, edited: true, ...changes });
  afterChange();
}

function rename(label) {
  edit(renamed(reviewOf(view.video).stretches, view.selected, label));
}

function nameByNumber(number) {
  const { article } = reviewOf(view.video);
  const name = articles[article]?.steps[number - 1];
  if (name !== undefined) rename({ article, name });
}

function markIdle() {
  rename({ article: null, name: null });
}

function moveEdge(edge, time) {
  const { stretches } = reviewOf(view.video);
  if (Number.isNaN(time)) {
    say("Write a time as 1:23.5, or in seconds.");
    return drawVideo();
  }
  const moved = withEdgeAt(stretches, view.selected, edge, time, view.video.duration);
  view.selected = moved.index;
  if (moved.stretches === stretches) drawVideo();
  else edit(moved.stretches);
}

function split() {
  const { stretches } = reviewOf(view.video);
  const time = toTenths(view.time);
  const holdsTime = (stretch) => stretch.start < time && time < stretch.end;
  const index = holdsTime(stretches[view.selected]) ? view.selected : stretches.findIndex(holdsTime);
  const parts = index < 0 ? stretches : splitAt(stretches, index, time);
  if (parts === stretches) return say("Put the playhead inside a stretch to split it.");
  view.selected = parts.findIndex((part) => part.start === time && part.end === stretches[index].end);
  edit(parts);
}

function chooseTask(article) {
  const review = reviewOf(view.video);
  const stretches = forArticle(review.stretches, review.article, article, articles[article].steps);
  edit(stretches, { article, reviewed: false });
}

function toggleReviewed() {
  const review = reviewOf(view.video);
  if (review.article === null) return say("Choose the video's task first.");
  change(view.video, { reviewed: !review.reviewed });
  afterChange();
}

function undo() {
  travel(view.video, "past", "future");
  afterChange();
}

function redo() {
  travel(view.video, "future", "past");
  afterChange();
}

function startOver() {
  change(view.video, firstReview(view.video));
  afterChange();
}

function zoom(factor) {
  view.zoom = Math.max(1, Math.min(64, view.zoom * factor));
  view.shownTime = null;
  drawTimeline();
}

function playOrPause() {
  if (player.hidden) return;
  if (player.paused) player.play().catch(() => {}); // a pause may come before the start
  else player.pause();
}

function unconfirmedVideos() {
  return videos.filter((video) => reviewOf(video).edited && !reviewOf(video).reviewed);
}

function askThenSave() {
  const open = unconfirmedVideos();
  if (!open.length) return save();
  const names = open.slice(0, 5).map((video) => video.id).join(", ") + (open.length > 5 ? ", \u2026" : "");
  byId("unconfirmed-text").textContent = `You edited ${counted(open.length, "video")} not marked as reviewed: ${names}`;
  byId("unconfirmed").showModal();
}

function confirmAndSave() {
  const withTask = unconfirmedVideos().filter((video) => reviewOf(video).article !== null);
  withTask.forEach((video) => change(video, { reviewed: true }));
  drawAll();
  save();
}

function save() {
  const count = videos.filter((video) => reviewOf(video).reviewed).length;
  if (!count) return say("Nothing to save yet. Only videos marked as reviewed go into the table.");
  downloadTable();
  hasUnsavedEdits = unconfirmedVideos().length > 0;
  say(`Downloaded ${data.table.name} with ${counted(count, "reviewed video")}. Give it as corpus.annotations.`);
}

const KEYS = {
  j: () => openNeighbour(1),
  k: () => openNeighbour(-1),
  arrowright: () => select(view.selected + 1),
  arrowleft: () => select(view.selected - 1),
  " ": playOrPause,
  ".": () => seek(view.time + 1),
  ",": () => seek(view.time - 1),
  "[": () => moveEdge("start", toTenths(view.time)),
  "]": () => moveEdge("end", toTenths(view.time)),
  n: () => byId("step").focus(),
  i: markIdle,
  s: split,
  r: toggleReviewed,
  "?": () => byId("keys").showModal(),
};

function actionOf(event) {
  const key = event.key.toLowerCase();
  const inField = event.target.matches("input, select");
  // Some keyboards need AltGr, which is Ctrl and Alt, or Option for brackets.
  const isCommand = (event.ctrlKey && !event.altKey) || event.metaKey;
  if (document.querySelector("dialog[open]")) return null;
  if (isCommand && key === "s") {
    return () => {
      event.target.blur();
      askThenSave();
    };
  }
  if (isCommand && key === "z" && !event.target.matches("input")) return event.shiftKey ? redo : undo;
  if (inField) return key === "escape" || (key === "enter" && event.target.matches("input")) ? () => event.target.blur() : null;
  if (isCommand || (event.altKey && !"[]".includes(key))) return null;
  if (key === " " && event.target.matches("button, video")) return null;
  return /^[1-9]$/.test(key) ? () => nameByNumber(Number(key)) : KEYS[key];
}

const BUTTONS = {
  save: askThenSave,
  "save-with": confirmAndSave,
  "save-without": save,
  "show-keys": KEYS["?"],
  "choose-file": () => byId("file").click(),
  "zoom-in": () => zoom(2),
  "zoom-out": () => zoom(0.5),
  reviewed: toggleReviewed,
  reset: startOver,
  idle: markIdle,
  split,
  undo,
  redo,
};

function connect() {
  for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = action;
  for (const edge of ["start", "end"]) byId(edge).onchange = () => moveEdge(edge, parseClock(byId(edge).value));
  byId("step").onchange = () => rename(byId("step").selectedOptions[0].stretchLabel);
  byId("task").onchange = () => chooseTask(Number(byId("task").value));
  byId("find").oninput = byId("filter").onchange = filterList;
  byId("list").onscroll = drawList;
  byId("timeline").onpointerdown = pressTimeline;
  byId("file").onchange = () => {
    view.video.openedFile = URL.createObjectURL(byId("file").files[0]);
    byId("file").value = "";
    openVideo(view.video);
  };
  player.ontimeupdate = () => {
    if (!player.readyState) return;
    view.time = player.currentTime;
    drawPlayhead();
  };
  player.onerror = () => showPlayer(null, "The video file has moved, or this browser cannot play its format.");

  // After a click, the keys should go on working, and Space should not press the button again.
  document.onclick = (event) => event.detail && event.target.closest("main button, header button")?.blur();
  // In a list that keeps the focus, a letter would choose another task or step.
  let usesMouse = false;
  document.onpointerdown = () => (usesMouse = true);
  document.onchange = (event) => usesMouse && event.target.matches("select") && event.target.blur();
  document.onkeydown = (event) => {
    usesMouse = false;
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  };
  window.onresize = drawAll;
  window.onbeforeunload = (event) => {
    if (hasUnsavedEdits && !browserKeepsEdits) event.preventDefault();
  };
  // Another tab has changed a review.
  window.onstorage = (event) => {
    const video = videos.find((each) => storageKey(each) === event.key);
    if (!video) return;
    Object.assign(video, { review: null, past: [], future: [] });
    drawAll();
  };
}

function start() {
  byId("task").append(element("option", { value: "", disabled: true }, "Choose a task"));
  const byTitle = [...articles.entries()].sort(([, a], [, b]) => a.title.localeCompare(b.title));
  for (const [place, article] of byTitle) byId("task").append(element("option", { value: place }, article.title));
  filterList();
  if (!videos.length) return document.querySelector("main").replaceChildren("There are no videos.");
  connect();
  openVideo(videos.find((video) => `#${encodeURIComponent(video.id)}` === location.hash) ?? videos[0]);
}

start();
