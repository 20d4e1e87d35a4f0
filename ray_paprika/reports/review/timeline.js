// The timeline, and the editor of its selected stretch.

const LANE_HEIGHT = 50;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200];

const share = (seconds) => `${(100 * seconds) / view.video.duration}%`;
const spanOf = (stretch) => ({ left: share(stretch.start), width: share(stretch.end - stretch.start) });
const numberOf = (stretch) => articles[stretch.article]?.steps.indexOf(stretch.name) ?? -1;
const nameOf = (stretch) => stretch.name ?? (stretch.unmarked ? "Not marked" : "Idle");

function looksOf(stretch) {
  const title = `${nameOf(stretch)} (${clock(stretch.start)} to ${clock(stretch.end)})`;
  if (!isStep(stretch)) return { title, className: stretch.unmarked ? "unmarked" : "idle", style: spanOf(stretch) };
  return { title, style: { ...spanOf(stretch), background: colourOf(stretch.article, numberOf(stretch)) } };
}

function drawTimeline(stretches = reviewOf(view.video).stretches, selected = view.selected) {
  const { video } = view;
  byId("timeline").style.width = `${100 * view.zoom}%`;
  const laneEnds = [];
  const blocks = stretches.map((stretch, index) => {
    const free = laneEnds.findIndex((end) => end <= stretch.start + SHORTEST / 2);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = stretch.end;
    return stretchBlock(stretch, index, lane, index === selected);
  });
  byId("lanes").style.height = `${laneEnds.length * LANE_HEIGHT}px`;
  byId("lanes").replaceChildren(...blocks);

  // Where the timeline is a person's, the model's runs below it.
  const predicted = isByPerson(video) ? predictedStretches(video) : [];
  const strips = predicted.map(looksOf).map((looks) => element("span", { ...looks, title: `Predicted: ${looks.title}` }));
  byId("predicted").replaceChildren(...strips);
  drawRuler();
  drawPlayhead();
}

function stretchBlock(stretch, index, lane, isSelected) {
  const number = numberOf(stretch) < 0 ? "" : `${numberOf(stretch) + 1} `;
  const name = element("span", { className: "name" }, element("b", {}, number), nameOf(stretch));
  const handles = ["start", "end"].map((edge) => element("span", { className: `handle ${edge}` }));
  const block = element("div", looksOf(stretch), name, ...handles);
  block.classList.add("stretch");
  block.classList.toggle("selected", isSelected);
  block.style.top = `${lane * LANE_HEIGHT}px`;
  block.dataset.index = index;
  return block;
}

function drawRuler() {
  const { duration } = view.video;
  const room = Math.max(1, byId("timeline").clientWidth / 70);
  const gap = TICK_SECONDS.find((seconds) => duration / seconds <= room) ?? duration / room;
  const ticks = [];
  for (let time = 0; time < duration - gap / 2; time += gap) {
    ticks.push(element("span", { style: { left: share(time) } }, clock(time)));
  }
  byId("ruler").replaceChildren(...ticks);
}

function drawPlayhead() {
  byId("playhead").style.left = share(view.time);
  byId("now").textContent = clock(view.time, 1);
  const [scroller, x] = [byId("scroller"), byId("playhead").offsetLeft];
  const inSight = x >= scroller.scrollLeft - 1 && x <= scroller.scrollLeft + scroller.clientWidth;
  if (!inSight && view.shownTime !== view.time) scroller.scrollLeft = x - scroller.clientWidth / 4;
  view.shownTime = view.time;
}

function drawEditor() {
  const review = reviewOf(view.video);
  const stretch = review.stretches[view.selected];
  const choice = (text, label) => {
    const isOwn = label.name === stretch.name && label.article === stretch.article;
    return element("option", { selected: isOwn && !label.unmarked === !stretch.unmarked, stretchLabel: label }, text);
  };
  const choices = [
    choice("Idle: no step is going on", { article: null, name: null }),
    choice("Not marked: left out of the table", { article: null, name: null, unmarked: true }),
  ];
  if (isStep(stretch) && numberOf(stretch) < 0) {
    choices.push(choice(`${stretch.name} (not in the article)`, { article: stretch.article, name: stretch.name }));
  }
  for (const article of new Set(checklistOf(view.video).map((row) => row.article))) {
    const steps = articles[article].steps.map((name, number) => choice(`${number + 1}. ${name}`, { article, name }));
    choices.push(element("optgroup", { label: articles[article].title }, ...steps));
  }
  byId("step").replaceChildren(...choices);
  byId("start").value = clock(stretch.start, 1);
  byId("end").value = clock(stretch.end, 1);
  byId("confidence").textContent = stretch.confidence === undefined ? "" : `${percent(stretch.confidence)} confident`;
}

function timeAt(event) {
  const { left, width } = byId("timeline").getBoundingClientRect();
  return toTenths(((event.clientX - left) / width) * view.video.duration);
}

// A press on an end starts a drag. Anywhere else, it selects the stretch and moves the playhead.
function pressTimeline(event) {
  if (event.button !== 0) return;
  document.activeElement.blur(); // a time that is being typed belongs to the stretch selected so far
  const index = event.target.closest(".stretch")?.dataset.index;
  const edge = ["start", "end"].find((name) => event.target.matches(`.handle.${name}`));
  if (index !== undefined) view.selected = Math.min(Number(index), reviewOf(view.video).stretches.length - 1);
  seek(timeAt(event));
  drawVideo();
  if (edge) dragEdge(event, edge);
}

function dragEdge(press, edge) {
  const timeline = byId("timeline");
  const { stretches } = reviewOf(view.video);
  let hasMoved = false;
  timeline.setPointerCapture(press.pointerId);
  timeline.onpointermove = (event) => {
    hasMoved ||= Math.abs(event.clientX - press.clientX) > 2;
    if (!hasMoved) return;
    const draft = withEdgeAt(stretches, view.selected, edge, timeAt(event), view.video.duration);
    seek(draft.stretches[draft.index][edge]);
    drawTimeline(draft.stretches, draft.index);
  };
  timeline.onpointerup = timeline.onpointercancel = (event) => {
    timeline.onpointermove = timeline.onpointerup = timeline.onpointercancel = null;
    if (hasMoved && event.type === "pointerup") moveEdge(edge, timeAt(event));
    else drawTimeline();
  };
}
