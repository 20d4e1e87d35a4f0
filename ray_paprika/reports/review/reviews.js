// Each video's review: {article, stretches, edited, reviewed}, with its history and its copy in the browser.

const data = JSON.parse(document.getElementById("data").textContent);
const { articles, videos } = data;

// Browsers keep reviews longer than a page lasts, so there an article goes by what it says, not by its place.
const articleKeys = articles.map((article) => shortHash(JSON.stringify(article)));
const articleOfKey = new Map(articleKeys.map((key, place) => [key, place]));
const articleOfTitle = new Map(articles.map((article, place) => [article.title, place]));
let browserKeepsEdits = true;

function shortHash(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0;
  return hash;
}

function predictedStretches(video) {
  return video.stretches.map(([start, end, step, confidence]) => {
    const [article, number] = step ?? [null];
    return { start, end, article, name: step && articles[article].steps[number], confidence };
  });
}

// What people annotated before is never replaced by a prediction.
function firstReview(video) {
  const { article } = video.given ?? video;
  const given = video.given?.stretches.map(([start, end, name]) => {
    return { start, end, article: name === null ? null : article, name };
  });
  const stretches = withGapsFilled(given ?? predictedStretches(video), video.duration);
  return { article, stretches, edited: false, reviewed: false };
}

function reviewOf(video) {
  return (video.review ??= recalled(video) ?? firstReview(video));
}

function isByPerson(video) {
  return Boolean(reviewOf(video).edited || reviewOf(video).reviewed || video.given);
}

// Once the project's table has other rows for the video, those count, and not the edits that led to them.
function storageKey(video) {
  return JSON.stringify(["paprika", data.project, video.id, video.duration, video.given?.version]);
}

function recalled(video) {
  const nameToPlace = (key, value) => {
    if (key !== "article" || value === null) return value;
    return articleOfKey.get(value[0]) ?? articleOfTitle.get(value[1]) ?? null;
  };
  try {
    const review = JSON.parse(localStorage.getItem(storageKey(video)), nameToPlace);
    const fits = (stretch) => !isStep(stretch) || articles[stretch.article]?.steps.includes(stretch.name);
    // An article may have been reworded since.
    if (review && (review.article === null || !review.stretches.every(fits))) review.reviewed = false;
    return review;
  } catch {
    browserKeepsEdits = false;
    return null;
  }
}

function keep(video, review) {
  const placeToName = (key, value) => {
    return key === "article" && value !== null ? [articleKeys[value], articles[value].title] : value;
  };
  video.review = review;
  try {
    if (review.edited || review.reviewed) localStorage.setItem(storageKey(video), JSON.stringify(review, placeToName));
    else localStorage.removeItem(storageKey(video));
  } catch {
    browserKeepsEdits = false;
  }
}

function change(video, changes) {
  (video.past ??= []).push(reviewOf(video));
  video.future = [];
  keep(video, { ...reviewOf(video), ...changes });
}

// `from` and `to` are "past" and "future", in either order.
function travel(video, from, to) {
  if (!video[from]?.length) return;
  video[to].push(reviewOf(video));
  keep(video, video[from].pop());
}

// 1 if the step starts after the other, -1 if before it, and 0 if one of them is missing.
function orderOf(stretches, name, other) {
  const startOf = (wanted) => stretches.find((stretch) => isStep(stretch) && stretch.name === wanted)?.start;
  return Math.sign(startOf(name) - startOf(other)) || 0;
}

// The checklist's rows. They are the model's until a person has said what happened.
function checklistOf(video) {
  const review = reviewOf(video);
  const predicted = new Map(video.checklist.map(([step, ...rest]) => [String(step), rest]));
  const steps = review.stretches.filter(isStep);
  const shown = new Set([review.article, ...steps.map((stretch) => stretch.article)]);
  const hasGaps = review.stretches.some((stretch) => stretch.unmarked);
  shown.delete(null);

  return [...shown].flatMap((article) =>
    articles[article].steps.map((name, number) => {
      const times = steps.filter((stretch) => stretch.article === article && stretch.name === name);
      let [status, chance, precondition] = predicted.get(String([article, number])) ?? [];
      if (isByPerson(video) || !status) {
        const isAsPredicted = () => orderOf(steps, name, precondition) === orderOf(predictedStretches(video), name, precondition);
        if (times.length) status = status === "out_of_order" && isAsPredicted() ? "out_of_order" : "done";
        else if (status !== "not_yet") status = hasGaps ? "unmarked" : "skipped";
      }
      return { article, number, name, times, status, chance, precondition };
    }),
  );
}
