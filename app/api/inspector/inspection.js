// One explained recall, joined with the memories that its lists name only by id.

import { Problem, call, memory, namespacesFrom } from "./api.js";

export const ARMS = ["near", "far", "lexical"];
const LIST_ROWS = 8;

// Kept while sliders move over one question, until the namespace grows or shrinks.
let known = { question: null, total: 0, rows: new Map() };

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

  if (known.question !== question || known.total !== total) known = { question, total, rows: new Map() };
  const { rows } = known;
  for (const result of answer.results) rows.set(result.id, result);
  const heads = ARMS.map((arm) => explain.lists[arm].slice(0, LIST_ROWS));
  const wanted = new Set([...heads.flat().map(({ id }) => id), ...explain.pushed_out]);
  const missing = [...wanted].filter((id) => !rows.has(id));
  // In a few queues, to stay within a key's share of the service.
  const fetchMissing = async () => {
    for (let id; (id = missing.pop()) !== undefined; ) rows.set(id, await memory(namespace, id, signal));
  };
  await Promise.all(Array.from({ length: 4 }, fetchMissing));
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
