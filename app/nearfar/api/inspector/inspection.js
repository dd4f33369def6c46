// One explained recall, joined with the memories that its lists name only by id.

import { Problem, call, memories, namespacesFrom } from "./api.js";

export const ARMS = ["near", "far", "lexical"];
const LIST_ROWS = 8;

export async function inspect(question, overrides, signal) {
  const { namespace } = question;
  // A name sorts first among those that start with it.
  const [summary] = await namespacesFrom(namespace, 1, signal);
  if (summary?.name !== namespace) {
    throw new Problem(`No namespace that you may read is named “${namespace}”. Type its first letters and pick one.`, 404);
  }
  const total = summary.memories;
  const answer = await call("POST", "recall", { body: { ...question, ...overrides, explain: true }, signal });
  const { explain, settings } = answer;

  const rows = new Map(answer.results.map((row) => [row.id, row]));
  const heads = ARMS.map((arm) => explain.lists[arm].slice(0, LIST_ROWS));
  const wanted = new Set([...heads.flat().map(({ id }) => id), ...explain.pushed_out]);
  const missing = [...wanted].filter((id) => !rows.has(id));
  for (const row of await memories(namespace, missing, signal)) rows.set(row.id, row);
  signal.throwIfAborted();

  const places = new Map(answer.results.map(({ id }, at) => [id, at + 1]));
  const joined = ({ id, score }) => {
    const row = rows.get(id) ?? { id, content: `(id ${id})`, position: null };
    return {
      ...row,
      score,
      side: row.pinned || row.position < settings.window ? "near" : "far",
      place: places.get(id),
      isPushedOut: explain.pushed_out.includes(id),
      isDisplacer: explain.displacers.includes(id),
    };
  };
  return {
    total,
    settings,
    degraded: answer.degraded,
    times: explain.time ?? [],
    speakers: explain.speakers ?? [],
    results: answer.results.map(joined),
    pushedOut: explain.window_only
      .map((row, at) => ({ ...joined(row), formerPlace: at + 1 }))
      .filter((row) => row.isPushedOut),
    lists: Object.fromEntries(
      ARMS.map((arm, at) => [arm, { rows: heads[at].map(joined), length: explain.lists[arm].length }]),
    ),
  };
}
