// The search screen: any answer, by its words or its student, and its grade to change.

import { $, announce, count, fill, h, number, scoreOptions, some } from "./dom.js";
import { act, attempt, call, post, questionOf, state, view } from "./session.js";

const WHO = {
  person: "graded by a person",
  model: "graded by the model",
  nobody: "not read yet",
  blank: "left blank",
};
const TYPING_MS = 120;

let latest = 0;
let timer = null;

export function draw() {
  const chosen = $("find-question").value;
  const options = state.questions.map(({ id, question, untitled }) =>
    h("option", { value: id, selected: id === chosen }, untitled ? id : `${id}  ${question.slice(0, 60)}`),
  );
  fill($("find-question"), h("option", { value: "" }, "All questions"), options);
}

export function arrive() {
  $("query").focus();
  attempt(search);
}

async function search() {
  const mine = ++latest;
  const query = {
    text: $("query").value,
    question: $("find-question").value || null,
    graded_by: $("find-status").value || null,
    names: view.names,
  };
  const { total, found } = await (await post("find", query)).json();
  if (mine !== latest) return;
  fill(
    $("found-words"),
    total > found.length
      ? `The first ${found.length} of ${number(total)}. Add a word to narrow them.`
      : `${count(total, "answer")} found.`,
  );
  fill(
    $("found"),
    found.map((one) => result({ ...one.item, ...one })),
  );
}

function result(found) {
  const about = [
    `Question ${found.question_id}`,
    WHO[found.graded_by],
    some(found.students),
    found.copies > 1 && `${number(found.copies)} students wrote this`,
  ];
  const details = h(
    "details",
    {
      name: "found",
      answerKey: found.key,
      ontoggle: () => details.open && details.children.length === 1 && details.append(editor(found)),
    },
    h(
      "summary",
      null,
      h(
        found.score === null ? "b.score.open" : "b.score",
        null,
        found.score === null ? "?" : `${found.score}`,
      ),
      h(
        "span",
        null,
        h("p.long", { dir: "auto" }, found.response.trim() ? found.response : "(no answer)"),
        found.feedback && h("em", { dir: "auto" }, found.feedback),
        h("span.quiet", null, about.filter(Boolean).join("  ·  ")),
      ),
    ),
  );
  return h("li", null, details);
}

function editor(found) {
  const score = h(
    "select",
    { required: true, "aria-label": "Score" },
    found.score === null && h("option", { value: "" }),
    scoreOptions(questionOf(found.question_id).scores, found.score),
  );
  const comment = h("textarea", {
    rows: 1,
    dir: "auto",
    value: found.feedback,
    "aria-label": "Comment for the student",
  });
  const adopt = h("input", { type: "checkbox" });
  const alone = found.row !== null && found.copies > 1;
  const save = (event) => {
    event.preventDefault();
    act(async () => {
      const row = event.submitter.value === "one" ? found.row : null;
      await call("grade", {
        keys: [found.key],
        revision: found.revision,
        row,
        score: Number(score.value),
        feedback: comment.value.trim(),
        adopt: adopt.checked,
      });
      await search();
      announce(`Changed to ${score.value}.`);
      (
        [...$("found").querySelectorAll("details")].find(({ answerKey }) => answerKey === found.key)
          ?.firstChild ?? $("query")
      ).focus();
    });
  };
  return h(
    "form",
    { onsubmit: save },
    h(
      "div.fields",
      null,
      h("div.field", null, h("label", null, "Score", score)),
      h("div.field", null, h("label", null, "Comment for the student", comment)),
    ),
    h(
      "div.row",
      null,
      alone && h("button.primary", { value: "one" }, "Save for this student"),
      h(
        alone ? "button" : "button.primary",
        null,
        found.copies > 1 ? `Save for all ${number(found.copies)}` : "Save",
      ),
      found.response.trim() && h("label.check", null, adopt, "Keep as a reference"),
    ),
  );
}

$("find-form").addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => attempt(search), TYPING_MS);
});
$("find-form").addEventListener("submit", (event) => {
  event.preventDefault();
  $("found").querySelector("summary")?.focus();
});
