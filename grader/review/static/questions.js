// The set-up screen: a question's text, its scale and its model answers.

import { $, announce, count, fill, h, scoreOptions } from "./dom.js";
import { leaving } from "./progress.js";
import { act, attempt, call, go, post, questionOf, state, view } from "./session.js";

const MAX_LEVELS = 201;

/** The question as the form was filled from it, and the scale that the form's menus now offer. */
let original = null;
let scores = [];
let edited = false;

/** "0 0.5 1", "0, 1, 2", "0 0,5 1" or "0-10". Null for anything else. */
function parseScale(text) {
  const range = text.match(/^\s*(\d+)\s*(?:-|–|to|\.\.)\s*(\d+)\s*$/);
  const parts = text.replace(/[[\]]/g, "").trim();
  const values = range
    ? Array.from({ length: Math.min(range[2] - range[1], MAX_LEVELS) + 1 }, (_, at) => Number(range[1]) + at)
    : parts
        .split(/[\s;]/.test(parts) ? /[,;]?\s+|;/ : ",")
        .map((part) => Number(part.replace(",", ".") || NaN));
  const rising = values.every((value, at) => Number.isFinite(value) && (!at || value > values[at - 1]));
  return rising && values.length >= 2 && values.length <= MAX_LEVELS ? values : null;
}

/** The new score that is worth the nearest share of the top one. */
function carried(score, from) {
  const distance = (level) =>
    Math.abs((level - scores[0]) / (scores.at(-1) - scores[0]) - (score - from[0]) / (from.at(-1) - from[0]));
  return scores.reduce((best, level) => (distance(level) <= distance(best) ? level : best));
}

function referenceRow({ id = "", score, text = "", feedback = "" }) {
  const remove = () => {
    row.remove();
    edited = true;
    $("add-reference").focus();
  };
  const pick = () => (row.given = { score: Number(row.firstChild.value), scores });
  const row = h(
    "div.reference",
    { role: "group", "aria-label": "Model answer", referenceId: id, given: { score, scores } },
    h("select", { "aria-label": "Its score", onchange: pick }, scoreOptions(scores, score)),
    h("textarea.text", {
      rows: 1,
      dir: "auto",
      value: text,
      "aria-label": "Answer",
      placeholder: "An answer that deserves this score",
    }),
    h("button.plain", { type: "button", onclick: remove }, "Remove"),
    h("textarea.feedback", {
      rows: 1,
      dir: "auto",
      value: feedback,
      "aria-label": "Comment",
      placeholder: "Optional comment for students who answer like this",
    }),
  );
  return row;
}

export function draw() {
  const question = questionOf(view.question);
  if (edited && question.id === original.id) return;
  original = question;
  scores = question.scores;
  edited = false;
  const at = state.questions.indexOf(question);
  const last = at === state.questions.length - 1;
  fill(
    $("question-title"),
    "Question ",
    h("span.id", null, question.id),
    " ",
    h("span.quiet", null, `${at + 1} of ${state.questions.length}`),
  );
  fill(
    $("question-help"),
    state.setting_up && "Check each question's scores and type a model answer. Both can be changed later.",
  );
  $("question-text").value = question.untitled ? "" : question.question;
  $("question-context").value = question.context;
  $("scale").value = scores.join(" ");
  $("points").value = question.points ?? "";
  fill(
    $("reference-rows"),
    (question.references.length ? question.references : [{ score: scores.at(-1) }]).map(referenceRow),
  );
  fill($("question-saved"), `Kept in ${state.question_file}`);
  $("save-next").hidden = $("save-next").disabled = last;
  $("save-next").classList.toggle("primary", state.setting_up);
  $("save-grade").classList.toggle("primary", last || !state.setting_up);
  changeScale();
}

function changeScale() {
  const typed = parseScale($("scale").value);
  $("scale").setCustomValidity(
    typed ? "" : `Type 2 to ${MAX_LEVELS} numbers, lowest first, such as 0 0.5 1.`,
  );
  scores = typed ?? scores;
  $("points").placeholder = scores.at(-1);
  for (const row of $("reference-rows").children)
    fill(row.firstChild, scoreOptions(scores, carried(row.given.score, row.given.scores)));
  const rescaled = `${scores}` !== `${original.scores}`;
  const waiting = !rescaled && state.waiting[original.id];
  const from = waiting ? waiting.scores : original.scores;
  const carry = () =>
    act(async () => {
      await call("carry", { mapping: mapping() });
      await go("grade");
    });
  $("export-grades").hidden = !(rescaled && state.graded_in_export.includes(original.id));
  $("mapping").hidden = !waiting && !(rescaled && state.graded.includes(original.id));
  fill(
    $("mapping-words"),
    waiting
      ? `${count(waiting.grades, "grade")} wait, from before this question changed. It then read: ${waiting.question}`
      : "The grades that were given on the old scale will be carried over like this:",
  );
  fill(
    $("mapping-list"),
    from.map((score) =>
      h(
        "label",
        null,
        `${score} becomes`,
        h("select", { name: score }, scoreOptions(scores, carried(score, from))),
      ),
    ),
    waiting && h("button", { type: "button", onclick: carry }, "Carry them over"),
  );
}

function mapping() {
  return [...$("mapping-list").querySelectorAll("select")].map((menu) => [
    Number(menu.name),
    Number(menu.value),
  ]);
}

export function arrive() {
  const first = original.untitled ? $("question-text") : state.setting_up ? $("scale") : $("question-text");
  first.focus();
  announce($("question-title").innerText);
  attempt(async () => {
    const { samples } = await (await post("samples", { question: original.id })).json();
    fill(
      $("samples"),
      samples.map((text) => h("li", null, h("p.long", { dir: "auto" }, text))),
    );
  });
}

async function save() {
  if (!edited) return;
  if (!$("question-form").reportValidity())
    throw new Error("This question is not saved yet: check its scores and points.");
  const references = [...$("reference-rows").children].map((row) => ({
    id: row.referenceId,
    score: Number(row.firstChild.value),
    text: unlessSame(
      row.querySelector(".text"),
      original.references.find(({ id }) => id === row.referenceId)?.text,
    ),
    feedback: unlessSame(
      row.querySelector(".feedback"),
      original.references.find(({ id }) => id === row.referenceId)?.feedback,
    ),
  }));
  await call("question", {
    version: original.version,
    question: {
      ...original,
      question: unlessSame($("question-text"), original.question) || original.question,
      context: unlessSame($("question-context"), original.context),
      scores,
      points: $("points").value ? Number($("points").value) : null,
      references: references.filter(({ text }) => text),
    },
    mapping: $("mapping").hidden || `${scores}` === `${original.scores}` ? null : mapping(),
  }).catch((error) => {
    // A second try is the teacher's word that the form should win over an edit made elsewhere.
    return call("state").then(() => {
      original = { ...questionOf(original.id) };
      throw error;
    });
  });
  edited = false;
}

/** A box's text, trimmed. An untouched one gives back the file's own, so that the file is not rewritten. */
function unlessSame(box, before = "") {
  return box.value.trim() === before.trim() ? before : box.value.trim();
}

leaving.push(save);
$("question-form").addEventListener("input", (event) => (edited ||= !$("mapping").contains(event.target)));
$("scale").addEventListener("input", changeScale);
$("add-reference").addEventListener("click", () => {
  $("reference-rows")
    .appendChild(referenceRow({ score: scores[0] }))
    .querySelector("textarea")
    .focus();
});
$("question-form").addEventListener("keydown", (event) => {
  if (
    event.key !== "Enter" ||
    event.shiftKey ||
    event.isComposing ||
    !event.target.matches("input, textarea")
  )
    return;
  event.preventDefault();
  const boxes = [...$("question-form").querySelectorAll("input, textarea")];
  (boxes[boxes.indexOf(event.target) + 1] ?? $("question-form").querySelector(".primary:enabled")).focus();
});
$("question-form").addEventListener("submit", (event) => {
  event.preventDefault();
  act(async () => {
    const start = state.setting_up ? state.questions[0].id : original.id;
    await save();
    const at = state.questions.findIndex(({ id }) => id === original.id);
    if (event.submitter.value === "next") await go("questions", state.questions[at + 1].id);
    else await go("grade", start);
  });
});
addEventListener("beforeunload", (event) => edited && event.preventDefault());
