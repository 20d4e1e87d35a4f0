// What all parts of the view share. Names only ever become text nodes, never markup.

const view = { video: null, selected: 0, time: 0, zoom: 1, listed: [] };
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percent = (chance) => (chance === undefined || chance === null ? "" : `${Math.round(100 * chance)}%`);
const tag = (kind, text) => element("span", { className: `tag ${kind}` }, text);

function element(name, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

function colourOf(article, number) {
  const shift = article === reviewOf(view.video).article ? 0 : data.colours.length / 2;
  return data.colours[(Math.max(number, 0) + shift) % data.colours.length];
}

function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals);
  return `${Math.floor(rounded / 60)}:${rest.padStart(decimals ? 3 + decimals : 2, "0")}`;
}

// Seconds from 83.5, 1:23.5 or 0:01:23.5; NaN from anything else.
function parseClock(text) {
  const plain = text.trim().replace(",", ".");
  if (!/^(\d+:){0,2}\d+(\.\d*)?$/.test(plain)) return NaN;
  return plain.split(":").reduce((total, part) => 60 * total + Number(part), 0);
}

function say(text) {
  byId("message").textContent = text;
}
