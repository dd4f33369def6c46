// A result's score, as a bar and as the sum that made it.

import { decimal, element, sized } from "./dom.js";

const MULTIPLIERS = ["prior", "episode_penalty"];
const wording = (name) => name.replaceAll("_", " ");

function partsOf(row, fusion) {
  const parts = Object.entries(row.explain);
  return {
    added: parts.filter(([name, value]) => !MULTIPLIERS.includes(name) && Number(decimal(value, fusion)) !== 0),
    // Under the other fusions, the votes already hold the prior.
    multipliers: parts.filter(([name]) => MULTIPLIERS.includes(name) && (fusion === "absolute" || name !== "prior")),
  };
}

export const beforeMultipliers = (row, fusion) => partsOf(row, fusion).added.reduce((sum, [, value]) => sum + value, 0);

// The solid length is the score; the hatched rest is what the multipliers took. `top` fills the bar.
export function scoreParts(row, fusion, top) {
  const { added, multipliers } = partsOf(row, fusion);
  const gains = added.filter(([, value]) => value > 0);
  const gained = gains.reduce((sum, [, value]) => sum + value, 0);
  const bar = element(
    "div",
    "bar",
    ...gains.map(([name, value]) => sized(element("i", `part-${name}`), { width: (value / gained) * (row.score / top) })),
    sized(element("i", "lost"), { width: Math.max(beforeMultipliers(row, fusion) - row.score, 0) / top }),
  );
  const terms = added.map(([name, value], at) => {
    const sign = value < 0 ? "− " : at > 0 ? "+ " : "";
    return element("span", `part-${name}`, `${sign}${decimal(Math.abs(value), fusion)} `, element("b", "", wording(name)));
  });
  const sum = terms.length > 0 ? terms.flatMap((term) => [" ", term]).slice(1) : ["0"];
  const factors = multipliers.flatMap(([name, value]) => [" ", element("span", "", `× ${value.toFixed(2)} ${wording(name)}`)]);
  const bracketed = terms.length > 1 && factors.length > 0 ? ["(", ...sum, ")"] : sum;
  return element("div", "parts", bar, element("p", "sum hint", ...bracketed, ...factors));
}
