// The four sliders. Each steps through a list of stops, so that arrow keys work on a million rows too.

import { byId, whole } from "./dom.js";

const upTo = (last) => Array.from({ length: last + 1 }, (_, at) => at);

// Every count in a small namespace, round ones in a large one.
function counts(total) {
  if (total <= 100) return upTo(total);
  const round = upTo(9).flatMap((power) => [1, 1.5, 2, 3, 4, 5, 7].map((lead) => Math.floor(lead * 10 ** power)));
  return [0, ...round.filter((count) => count < total), total];
}

const STOPS = {
  w: () => upTo(100).map((hundredths) => hundredths / 100),
  reach: (total) => [...counts(total), "all"],
  far_limit: () => [...upTo(10), 15, 20, 30, 50, "all"],
  window: (total) => counts(total).slice(1),
};
const magnitude = (stop) => (stop === "all" ? Number.MAX_VALUE : stop);

const stops = {};
// Only what was moved is sent; the rest stays the namespace's own.
let moved = {};

export const overrides = () => ({ ...moved });

export function resetControls() {
  moved = {};
}

export function watchControls(onChange) {
  for (const name of Object.keys(STOPS)) {
    byId(name).addEventListener("input", ({ target }) => {
      moved[name] = stops[name][target.valueAsNumber];
      label(name, moved[name]);
      onChange();
    });
  }
}

export function showControls({ settings, total }) {
  for (const name of Object.keys(STOPS)) {
    if (name in moved) continue;
    stops[name] = [...new Set([...STOPS[name](total), settings[name]])].sort((a, b) => magnitude(a) - magnitude(b));
    byId(name).max = stops[name].length - 1;
    byId(name).value = stops[name].indexOf(settings[name]);
    label(name, settings[name]);
  }
  byId("method").textContent = `${settings.fusion} fusion, ${settings.prior} prior`;
}

function label(name, value) {
  const text = name === "w" ? value.toFixed(2) : whole(value);
  byId(name).setAttribute("aria-valuetext", text);
  byId(name).previousElementSibling.textContent = text;
}
