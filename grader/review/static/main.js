// Starts the page, and switches between its screens.

import { $, count, fill, h, markCurrent, number, some } from "./dom.js";
import * as find from "./find.js";
import * as finish from "./finish.js";
import * as grade from "./grade.js";
import { drawChips, leaving } from "./progress.js";
import * as questions from "./questions.js";
import { act, call, events, go, post, state, view } from "./session.js";

const SCREENS = { questions, grade, find, finish };
const POLL_MS = 250;

let screen = null;

const asked = () => (Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : null);

function drawLoading({ done, total }) {
  if (!total) return;
  Object.assign($("loading-bar"), { max: total, value: done });
  fill(
    $("loading-words"),
    `${number(done)} of ${number(total)} different answers. The model runs on this computer: nothing is sent anywhere.`,
  );
}

function drawNotices() {
  const { unknown, passed_over: passed } = state;
  const add = () =>
    act(async () => {
      const known = state.questions.length;
      await call("add");
      await go("questions", state.questions[known]?.id);
    });
  fill(
    $("notices"),
    screen === "grade" &&
      state.waiting[view.question] &&
      h(
        "p.caution",
        null,
        "This question has changed since it was graded. ",
        h("a", { href: "#questions" }, "Carry its grades over"),
        ", or grade it anew.",
      ),
    state.graded_elsewhere &&
      h(
        "p.caution",
        null,
        "These questions were graded before in another export, and those grades count for the same texts here. If this is a different quiz with the same question numbers, close this and put the export in a folder of its own.",
      ),
    screen !== "find" &&
      unknown.rows > 0 &&
      h(
        "p.caution",
        null,
        `${count(unknown.rows, "answer")} cannot be graded, because ${state.question_file} lacks the question: ${some(unknown.questions) || "it has no id"}. `,
        unknown.questions.length > 0 &&
          h("button.plain", { type: "button", onclick: add }, "Add to the questions"),
      ),
    (screen === "questions" || screen === "finish") &&
      passed.length > 0 &&
      h("p.quiet", null, `Not graded here: ${some(passed)}.`),
  );
}

events.addEventListener("state", () => {
  if (state.loading) return drawLoading(state.loading);
  screen = asked();
  if (!screen) return;
  $("loading").hidden = true;
  $("tabs").hidden = $("settings").hidden = false;
  for (const name in SCREENS) $(name).hidden = name !== screen;
  for (const tab of $("tabs").children) markCurrent(tab, tab.hash === `#${screen}`, "page");
  $("chips").hidden = screen !== "grade" && screen !== "questions";
  if (!$("chips").hidden) drawChips(screen);
  drawNotices();
  SCREENS[screen].draw();
});
events.addEventListener("arrive", () => SCREENS[screen].arrive());

// A grade brings news of the model. Finish has to ask, since its figures change when the model has read all.
setInterval(async () => {
  if (!state.reading || screen !== "finish" || !$("closed").hidden) return;
  const body = { view: { screen, version: state.version } };
  const now = await post("state", body).then((reply) => reply.json(), () => state);
  if (!now.reading && $("closed").hidden) act(() => call("state"));
}, 4 * POLL_MS);

function open(name) {
  act(async () => {
    await Promise.all(leaving.map((save) => save()));
    await go(name);
  });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  open(link.hash.slice(1));
});
addEventListener("popstate", () => asked() && open(asked()));

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  const chord = event.ctrlKey || event.metaKey || event.altKey;
  if (typing || chord || !screen || !$("closed").hidden || $("keys").open || !$("shortcuts").checked) return;
  if (event.key === "?") $("keys").showModal();
  else if (event.key === "/") open("find");
  else if (!SCREENS[screen].press?.(event)) return;
  event.preventDefault();
});

$("show-keys").addEventListener("click", () => $("keys").showModal());
$("names").checked = false;
$("names").addEventListener("change", () =>
  act(async () => {
    view.names = $("names").checked;
    await call("state", { key: state.item?.key });
    if (screen !== "questions") SCREENS[screen].arrive();
  }),
);

act(async () => {
  while ((await call("state")).loading) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  history.replaceState(null, "", `#${asked() ?? (state.setting_up ? "questions" : "grade")}`);
  await go(asked());
});
