// Building elements and wording numbers. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// Sets custom properties to shares of 1; the policy forbids style attributes, but not this.
export function sized(target, shares) {
  for (const [name, share] of Object.entries(shares)) target.style.setProperty(`--${name}`, `${share * 100}%`);
  return target;
}

export const whole = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
// Votes under `rrf` differ only in the fourth place.
export const decimal = (value, fusion) => value.toFixed(fusion === "rrf" ? 4 : 3);
