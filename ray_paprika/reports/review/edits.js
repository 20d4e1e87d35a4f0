// Edits of a video's stretches. Each returns new stretches, and leaves the given ones as they are.
//
// A stretch is {start, end, article, name}. Its name is null where no step is going on, and it is
// `unmarked` where nobody has said what goes on. Only annotations that were given can overlap.

const SHORTEST = 0.1; // seconds

const isStep = (stretch) => stretch.name !== null;
const inOrder = (stretches) => stretches.toSorted((a, b) => a.start - b.start || a.end - b.end);
const unmarked = (start, end) => ({ start, end, article: null, name: null, unmarked: true });
const toTenths = (seconds) => Math.round(seconds * 10) / 10;

function withGapsFilled(stretches, duration) {
  const gaps = [];
  let covered = 0;
  for (const stretch of [...inOrder(stretches), { start: duration, end: duration }]) {
    if (stretch.start - covered >= SHORTEST) gaps.push(unmarked(covered, stretch.start));
    covered = Math.max(covered, stretch.end);
  }
  return inOrder([...stretches, ...gaps]);
}

// `label` is {article, name}, and perhaps `unmarked`.
function renamed(stretches, index, label) {
  const { start, end } = stretches[index];
  return stretches.with(index, { start, end, ...label });
}

function splitAt(stretches, index, time) {
  const stretch = stretches[index];
  if (time - stretch.start < SHORTEST / 2 || stretch.end - time < SHORTEST / 2) return stretches;
  return inOrder(stretches.toSpliced(index, 1, { ...stretch, end: time }, { ...stretch, start: time }));
}

// A stretch that grows takes its time from the others. One that shrinks leaves it to the one it touched.
function withEdgeAt(stretches, index, edge, wanted, duration) {
  const old = stretches[index];
  const [low, high] = edge === "start" ? [0, old.end - SHORTEST] : [old.start + SHORTEST, Math.max(duration, old.end)];
  const time = Math.round(1000 * Math.max(low, Math.min(high, wanted))) / 1000;
  const moved = { ...old, [edge]: time };
  const [from, to] = [Math.min(time, old[edge]), Math.max(time, old[edge])];
  let others = stretches.toSpliced(index, 1);
  if (from === to || time < 0) return { stretches, index };

  if (moved.end - moved.start > old.end - old.start) {
    others = others.flatMap((other) => without(other, from, to));
  } else {
    const facing = edge === "start" ? "end" : "start";
    const neighbour = others.findIndex((other) => Math.abs(other[facing] - old[edge]) < SHORTEST / 2);
    if (neighbour >= 0) others = others.with(neighbour, { ...others[neighbour], [facing]: time });
    else if (!others.some((other) => other.start < to && other.end > from)) {
      others.push(old.unmarked ? unmarked(from, to) : { start: from, end: to, article: null, name: null });
    }
  }
  const result = withGapsFilled([...others, moved], duration);
  return { stretches: result, index: result.indexOf(moved) };
}

function without(stretch, from, to) {
  if (stretch.end <= from || stretch.start >= to) return [stretch];
  const pieces = [{ ...stretch, end: from }, { ...stretch, start: to }];
  return pieces.filter((piece) => piece.end > piece.start);
}

// A wrong task's steps say nothing about the right one's, unless both have them.
function forArticle(stretches, old, article, steps) {
  if (stretches.some((stretch) => stretch.article === article)) return stretches;
  return stretches.map((stretch) => {
    if (!isStep(stretch) || stretch.article !== old) return stretch;
    const { start, end, name } = stretch;
    return steps.includes(name) ? { start, end, article, name } : unmarked(start, end);
  });
}

// Stretches that touch and have one name, as one.
function joined(stretches) {
  const result = [];
  for (const stretch of stretches) {
    const last = result.at(-1);
    const goesOn = last?.end === stretch.start && last.name === stretch.name && last.article === stretch.article;
    if (goesOn) last.end = stretch.end;
    else result.push({ ...stretch });
  }
  return result;
}
