// The last screen: stop or accept, and the downloads.

import { $, announce, atLeast, count, fill, h, number } from "./dom.js";
import { ifStopped, whatIsLeft } from "./progress.js";
import { act, call, go, post, state, view } from "./session.js";

export function draw() {
  const { progress } = state;
  const tile = (size, words, kind = "p") => h(kind, null, h("b", null, number(size)), words);
  fill(
    $("tiles"),
    tile(progress.rows, `answers to ${count(state.questions.length, "question")}`),
    tile(progress.human_rows, "graded by a person"),
    tile(progress.repeat_rows, "repeats of those"),
    tile(progress.model_rows, "graded by the model"),
    progress.blank_rows > 0 && tile(progress.blank_rows, "left blank"),
    tile(progress.review_rows, "still to review", progress.review_rows ? "p.todo" : "p"),
  );
  fill($("verdict"), progress.unread ? unfinished(progress) : finished(progress));
}

const closeButton = () => h("button", { onclick: () => act(close) }, "Save and close");

function finished(progress) {
  const checked = progress.model_rows
    ? `The model's ${count(progress.model_rows, "score")} agree with yours at least ${atLeast(progress.settled_at)} of the time, by a check that misleads at most one time in ten.`
    : "Each one was given by a person, to that very text.";
  return [
    h("h2", null, "Every answer has a score"),
    h("p", null, checked),
    h("div.row", null, closeButton()),
  ];
}

function unfinished(progress) {
  const offer = progress.shown !== null && { agreement: progress.shown, answers: progress.acceptable };
  const check = () =>
    act(() => {
      view.audit = true;
      return go("grade");
    });
  const accept = () =>
    act(async () => {
      await call("accept", { agreement: offer.agreement });
      arrive();
    });
  const choice = offer
    ? `The spot check so far shows at least ${atLeast(offer.agreement)} agreement on ${count(offer.answers, "unread answer")}. You may accept the model's scores for them at that.`
    : "No spot check has shown an agreement yet, so there is nothing to accept. You may stop and leave the rest in review.";
  return [
    h("h2", null, `${count(progress.unread, "different answer")} unread`),
    h("p", null, whatIsLeft(progress), " ", ifStopped(progress)),
    h("p", null, choice),
    h(
      "p.quiet",
      null,
      "A student with an answer in review is left out of the gradebook until it has a score.",
    ),
    h(
      "div.row",
      null,
      h("button.primary", { onclick: () => act(() => go("grade")) }, "Go on grading"),
      progress.acceptable > 0 && h("button", { onclick: check }, "Spot-check the rest now"),
      offer && h("button", { onclick: accept }, `Accept at ${atLeast(offer.agreement)} agreement`),
      closeButton(),
    ),
  ];
}

export function arrive() {
  view.audit = false;
  $("verdict").focus();
  announce(...[...$("verdict").querySelectorAll("h2, p")].map((part) => part.textContent));
}

function download(kind, button) {
  const options = {
    kind,
    platform: $("platform").value,
    attempts: $("attempts").value,
    assignment: $("assignment").value.trim() || null,
    missing_as_zero: $("missing").checked,
  };
  act(async () => {
    const label = button.textContent;
    button.textContent = "Preparing…";
    const made = await post("order", options)
      .then((response) => response.json())
      .finally(() => (button.textContent = label));
    if (made.name) {
      h("a", { href: `download/${kind}`, download: made.name }).click();
      announce(`Downloaded ${made.name}.`);
    }
    if (!made.left_out) return;
    const left = Object.entries(made.left_out);
    fill(
      $("left-out"),
      made.name
        ? h("p.quiet", null, `${made.name} has ${count(made.students, "student")}.`)
        : h("p", null, "Nothing to download yet: no student has all their scores."),
      left.length > 0 &&
        h(
          "div.caution",
          null,
          `${count(left.length, "student")} left out:`,
          h(
            "ul",
            { tabIndex: 0 },
            left.map(([student, why]) => h("li", null, `${student}: ${why}`)),
          ),
        ),
    ).scrollIntoView({ block: "nearest" });
  });
}

$("gradebook").addEventListener("submit", (event) => {
  event.preventDefault();
  download("gradebook", $("gradebook").querySelector("button"));
});
for (const button of document.querySelectorAll("[data-download]"))
  button.addEventListener("click", () => download(button.dataset.download, button));

async function close() {
  const { review_rows: left } = await (await post("close", {})).json();
  for (const part of document.querySelectorAll("main > *, #tabs, #settings"))
    part.hidden = part !== $("closed");
  fill(
    $("closed-words"),
    `The scores are in ${state.output}.`,
    left > 0 && ` ${count(left, "answer")} still to review.`,
  );
  $("closed").firstElementChild.focus();
}
