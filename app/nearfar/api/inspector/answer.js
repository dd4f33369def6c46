// The fused answer, the rows that it pushed out, and the three lists.

import { byId, counted, decimal, element, whole } from "./dom.js";
import { ARMS } from "./inspection.js";
import { beforeMultipliers, scoreParts } from "./score.js";

const listOf = (items) => new Intl.ListFormat("en").format(items);
const day = (timestamp) => timestamp.slice(0, 10);

export function showAnswer(inspection) {
  const { results, pushedOut, settings } = inspection;
  const { fusion } = settings;
  byId("verdict").textContent = verdict(inspection);
  byId("remarks").textContent = remarks(inspection).join(" ");

  const top = Math.max(...results.map((row) => beforeMultipliers(row, fusion))) || 1;
  byId("results").replaceChildren(
    ...results.map((row) => {
      const tag = row.isDisplacer && element("b", "tag", "pushed one out");
      const listedBy = row.votes.length > 0 && `listed by ${row.votes.join(", ")}`;
      return entry(row, fusion, 400, facts(row, listedBy, tag), scoreParts(row, fusion, top));
    }),
  );

  const displacers = results.filter((row) => row.isDisplacer).map((row) => `#${row.place}`);
  const losers = pushedOut.map((row) => entry(row, fusion, 400, facts(row, `#${row.formerPlace} without the far vote`)));
  byId("pushed-out").hidden = losers.length === 0;
  byId("pushed-out").replaceChildren(element("h3", "", `Pushed out by ${listOf(displacers)}`), element("ol", "", ...losers));

  for (const arm of ARMS) {
    const { rows, length } = inspection.lists[arm];
    const note = length === 0 ? whyEmpty(arm, inspection) : length > rows.length && `and ${whole(length - rows.length)} more`;
    byId(`${arm}-list`).lastElementChild.replaceChildren(
      element("ol", "", ...rows.map((row) => entry(row, "absolute", 110))),
      element("p", "hint", note),
    );
  }
}

function entry(row, fusion, characters, ...details) {
  const isLong = row.content.length > characters;
  const content = element("p", "content", isLong ? `${row.content.slice(0, characters).toWellFormed()}…` : row.content);
  content.dir = "auto";
  content.title = `id ${row.id}`;
  const [kind, sign, meaning] = row.place
    ? [row.side, `${row.place}`, `Place ${row.place} in the answer`]
    : row.isPushedOut
      ? ["pushed", "×", "Pushed out"]
      : ["unplaced", "", "Not in the answer"];
  const mark = Object.assign(element("i", `mark ${kind}`, sign), { role: "img", ariaLabel: meaning });
  return element("li", `entry is-${kind}`, mark, content, element("span", "score", decimal(row.score, fusion)), ...details);
}

function facts(row, note, tag) {
  if (row.position === null) return element("p", "facts hint", note);
  const known = [row.pinned && "pinned", `position ${whole(row.position)}`, day(row.timestamp), row.speaker, note];
  return element("p", "facts hint", element("b", row.side, row.side), ` · ${known.filter(Boolean).join(" · ")} `, tag);
}

function verdict({ results, pushedOut, total, settings }) {
  if (results.length === 0) return total === 0 ? "This namespace holds no memories." : "Nothing matched.";
  if (total <= settings.window) return "Every row is near. Drag the window down to make some far.";
  const far = results.filter((row) => row.side === "far").length;
  if (far === 0 && pushedOut.length === 0) return "No far row won a place, so nothing was pushed out.";
  const cost = pushedOut.length > 0 ? `${counted(pushedOut.length, "row was", "rows were")}` : "nothing was";
  return `${counted(far, "far row is", "far rows are")} in the answer, and ${cost} pushed out.`;
}

function remarks({ degraded, times, speakers }) {
  const minute = (timestamp) => timestamp.slice(0, 16).replace("T", " ");
  return [
    degraded.length > 0 && "The query could not be embedded, so only its words were matched.",
    ...times.map(({ text, since, until }) => `“${text}” was read as ${minute(since)} to ${minute(until)} UTC.`),
    speakers.length > 0 && `The query names ${listOf(speakers)}.`,
  ].filter(Boolean);
}

function whyEmpty(arm, { degraded, settings, total }) {
  if (degraded.includes(arm)) return "The query could not be embedded.";
  if (arm === "lexical") return "No row that was searched shares a word with the query.";
  if (arm === "near") return "The window holds no rows.";
  if (total <= settings.window) return "Every row fits in the window.";
  if (settings.reach !== "all" && settings.reach <= settings.window) return "Reach ends within the window.";
  if (settings.far_limit === 0) return "The far limit is 0.";
  return settings.w === 0 ? "At w = 0, far rows do not vote." : "No far row was listed.";
}
