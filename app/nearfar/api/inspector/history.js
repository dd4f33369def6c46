// The chart: oldest on the left, newest on the right, and each result as high as its score.

import { byId, counted, element, sized, whole } from "./dom.js";

// Past this many rows the axis is a square root, or the newest would all share one spot.
const EVEN_ROWS = 200;
const MOST_IN_A_MARK = 4;

export function showHistory({ total, settings, results, pushedOut }) {
  const bend = total > EVEN_ROWS ? 0.5 : 1;
  const across = (position) => 1 - Math.min(position / Math.max(total, 1), 1) ** bend;
  const nearEnd = Math.min(settings.window, total);
  const farEnd = settings.reach === "all" ? total : Math.min(Math.max(settings.reach, nearEnd), total);
  const zones = [
    ["beyond", "Out of reach", farEnd, total],
    ["far", "Far", nearEnd, farEnd],
    ["near", "Near", 0, nearEnd],
  ].filter(([, , from, to]) => to > from);
  const zone = ([kind, name, from, to]) =>
    sized(element("div", `zone ${kind}`, element("span", "", element("b", "", name), ` ${counted(to - from, "row")}`)), {
      x: across(to),
      width: across(from) - across(to),
    });

  // The other fusions apply the prior to some of a row's votes, so dividing by it means nothing.
  const beforePrior = (row) => (settings.fusion === "absolute" ? row.score / row.explain.prior : row.score);
  const top = Math.max(...results.map(beforePrior), ...pushedOut.map((row) => row.score)) || 1;
  const at = (row, score = row.score) => ({ x: across(row.position + 0.5), y: score / top });
  const mark = (row, className, text) => {
    const made = sized(element("i", `mark ${className}`, text), at(row));
    made.title = `Position ${whole(row.position)}: ${row.content.slice(0, 200)}`;
    return made;
  };
  const drop = (row) => sized(element("i", `drop ${row.side}`), { ...at(row), height: (beforePrior(row) - row.score) / top });
  const plot = element(
    "div",
    "plot",
    pushedOut.length > 0 && sized(element("div", "cut"), { y: results.at(-1).score / top }),
    ...results.filter((row) => beforePrior(row) > row.score).map(drop),
    ...pushedOut.filter((row) => row.position !== null).map((row) => mark(row, "pushed", "×")),
    ...huddles(results, at).map((rows) => mark(rows[0], rows[0].side, rows.map((row) => row.place).join(", "))),
  );

  const ends = ["← oldest", bend < 1 ? "recent rows drawn wider" : " ", "newest →"];
  byId("history").replaceChildren(
    element("div", "zones", ...zones.map(zone), plot),
    element("div", "axis hint", ...ends.map((text) => element("span", "", text))),
  );
  const positions = results.map((row) => whole(row.position)).join("; ") || "none";
  byId("history").ariaLabel = `${counted(total, "row")}, the newest ${whole(nearEnd)} near. Results' positions: ${positions}.`;
}

// Results that would hide each other, as turns of one conversation do, share a mark. The best is drawn last.
function huddles(results, at) {
  const hides = (a, b) => a.side === b.side && Math.abs(at(a).x - at(b).x) < 0.015 && Math.abs(at(a).y - at(b).y) < 0.08;
  const groups = [];
  for (const row of results) {
    const group = groups.find((rows) => rows.length < MOST_IN_A_MARK && hides(rows[0], row));
    if (group) group.push(row);
    else groups.unshift([row]);
  }
  return groups;
}
