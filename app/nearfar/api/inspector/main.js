// Which panel shows, and what each event does.

import { showAnswer } from "./answer.js";
import { Problem, forgetKey, hasKey, namespacesFrom, useKey } from "./api.js";
import { overrides, resetControls, showControls, watchControls } from "./controls.js";
import { byId, counted } from "./dom.js";
import { showHistory } from "./history.js";
import { inspect } from "./inspection.js";
import { latestOnly } from "./latest.js";
import { SAMPLE, loadSample } from "./sample.js";

// Each recall counts in the service's metrics, so a slider must rest this long before one is made.
const REST_MS = 200;
const SUGGESTIONS = 50;

const runLatest = latestOnly(report);
const suggestLatest = latestOnly(report);
let question = null;
let lastWork = open;

function run(work, delay) {
  lastWork = work;
  byId("recall").ariaBusy = "true";
  runLatest(async (signal) => {
    await work(signal);
    byId("problem").hidden = true;
    byId("recall").ariaBusy = "false";
  }, delay);
}

function show(...panels) {
  for (const id of ["unlock", "empty", "ask", "recall"]) byId(id).hidden = !panels.includes(id);
  byId("forget-key").hidden = !hasKey();
}

function report(error) {
  if (!(error instanceof Problem)) reportError(error);
  byId("problem").hidden = !error.message;
  byId("problem-text").textContent = error.message;
  byId("retry").hidden = error.status < 500 && error.status !== 429;
  if (error.status === 401) {
    forgetKey();
    show("unlock");
    byId("key").focus();
  } else if (error.status === 404) {
    byId("recall").hidden = true;
  }
  if (!byId("problem").hidden) byId("problem").scrollIntoView({ block: "nearest" });
}

function suggest(namespaces) {
  const options = namespaces.map(({ name, memories }) => new Option(counted(memories, "memory", "memories"), name));
  byId("namespaces").replaceChildren(...options);
}

function suggestForTyped() {
  const prefix = byId("namespace").value;
  suggestLatest(async (signal) => suggest(await namespacesFrom(prefix, SUGGESTIONS, signal)), REST_MS);
}

async function open(signal) {
  const namespaces = await namespacesFrom("", SUGGESTIONS, signal);
  if (namespaces.length === 0) {
    show("empty");
    return byId("load-sample").focus();
  }
  suggest(namespaces);
  show("ask");
  byId("namespace").value ||= (namespaces.find(({ name }) => name === "default") ?? namespaces[0]).name;
  byId("query").focus();
  if (byId("namespace").value === SAMPLE.namespace && !byId("query").value) {
    byId("query").value = SAMPLE.query;
    byId("limit").value = SAMPLE.limit;
    readQuestion();
    await recall(signal);
  }
}

function readQuestion() {
  const namespace = byId("namespace").value || byId("namespace").placeholder;
  if (namespace !== question?.namespace) resetControls();
  question = { namespace, query: byId("query").value, limit: byId("limit").valueAsNumber };
}

async function recall(signal) {
  const inspection = await inspect(question, overrides(), signal);
  showControls(inspection);
  showHistory(inspection);
  showAnswer(inspection);
  show("ask", "recall");
}

function on(id, type, handle) {
  byId(id).addEventListener(type, (event) => {
    event.preventDefault();
    handle(event.currentTarget);
  });
}

on("ask", "submit", () => {
  readQuestion();
  run(recall);
});
on("namespace", "input", suggestForTyped);
// A browser offers only the names that match the field, so the chosen one steps aside while it has the focus.
on("namespace", "focus", (field) => {
  field.placeholder = field.value || field.placeholder;
  field.value = "";
  suggestForTyped();
});
on("namespace", "blur", (field) => {
  field.value ||= field.placeholder;
});
on("reset", "click", () => {
  resetControls();
  run(recall);
});
on("retry", "click", () => run(lastWork));
on("load-sample", "click", () => {
  run(async (signal) => {
    await loadSample(signal);
    await open(signal);
  });
});
on("unlock", "submit", () => {
  const key = byId("key").value.trim();
  byId("key").value = "";
  run(async (signal) => {
    useKey(key);
    await open(signal);
  });
});
on("forget-key", "click", () => {
  forgetKey();
  location.reload();
});
watchControls(() => run(recall, REST_MS));

byId("sample-name").textContent = SAMPLE.namespace;
run(open);
