// How far the class has come, as bars and in plain words.

import { $, atLeast, count, fill, h, markCurrent, number, percent } from "./dom.js";
import { act, events, go, state, view } from "./session.js";

function bar({ read, settled, unread }) {
  const parts = Object.entries({ person: read, model: settled, open: unread }).map(([kind, size]) => {
    const part = h(`span.${kind}`);
    part.style.flex = `${size} 0 0`;
    return part;
  });
  return h("span.bar", { "aria-hidden": "true" }, parts);
}

export function drawChips(screen) {
  const focused = $("chips").contains(document.activeElement);
  const chips = state.questions.map((question) => {
    const tally = state.progress.questions[question.id];
    const left = tally.unread ? `${number(tally.unread)} unread` : "done";
    const open = () =>
      act(async () => {
        await Promise.all(leaving.map((save) => save()));
        await go(screen, question.id);
      });
    const chip = h(
      "button",
      { type: "button", onclick: open },
      h(
        "span.title",
        null,
        h("b.id", null, question.id),
        " ",
        h("span.quiet.words", null, !question.untitled && question.question),
        " ",
        h("span.quiet", null, left),
      ),
      bar(tally),
    );
    markCurrent(chip, question.id === view.question);
    // One stop for Tab, however many questions there are. The arrow keys reach the others.
    chip.tabIndex = question.id === view.question ? 0 : -1;
    return chip;
  });
  fill($("chips"), chips);
  if (focused) currentChip().focus();
}

/** What must be saved before another question or screen is shown. */
export const leaving = [];

const currentChip = () => $("chips").querySelector("[aria-current]");

$("chips").addEventListener("keydown", (event) => {
  ({ ArrowRight: event.target.nextSibling, ArrowLeft: event.target.previousSibling })[event.key]?.focus();
});
events.addEventListener("arrive", () =>
  currentChip()?.scrollIntoView({ block: "nearest", inline: "nearest" }),
);

export function whatIsLeft(progress) {
  const goal = percent(progress.agreement);
  if (!progress.unread) return "Every answer has a score.";
  if (state.reading) return "The model is still reading the answers. You can grade meanwhile, and suggestions will follow.";
  if (progress.too_small) {
    return `This class is too small for a spot check to show ${goal} agreement, so expect to read nearly all. Repeats and like answers still save time.`;
  }
  if (progress.to_read === null)
    return "The model is learning how you grade. An estimate comes after a few more grades.";
  if (progress.to_read >= progress.unread)
    return `So far a spot check would not show ${goal} agreement with the model, so you may have to read them all.`;
  return `About ${number(progress.to_read)} more to read, and the model should be able to take the rest at ${goal} agreement.`;
}

export function ifStopped({ wrong, review_rows: rows }) {
  if (!rows || wrong === null) return "";
  const guess = wrong < 1 ? "hardly any" : `about ${number(Math.round(wrong))}`;
  return `If you stopped now, ${guess} of the ${count(rows, "suggested score")} would be wrong.`;
}

export function drawProgress() {
  const { progress } = state;
  const part = (kind, size, words) =>
    size > 0 && [h(`span.key.${kind}`, null, `${number(size)} ${words}`), " "];
  fill(
    $("progress"),
    h(
      "h2.small",
      null,
      progress.unread ? `${count(progress.unread, "different answer")} unread` : "Nothing left to read",
      h("a", { href: "#finish" }, progress.unread ? "Stop" : "Finish"),
    ),
    bar(progress),
    h(
      "p.quiet",
      null,
      part("person", progress.read, "graded"),
      part("model", progress.settled, "left to the model"),
      part("open", progress.unread, "unread"),
    ),
    h("p", null, whatIsLeft(progress)),
    h(
      "p.quiet",
      null,
      ifStopped(progress),
      progress.shown !== null &&
        ` The spot check so far shows at least ${atLeast(progress.shown)} agreement.`,
    ),
  );
}
