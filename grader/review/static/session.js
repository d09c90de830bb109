// What this tab knows of the class, and its requests to the server.

import { $, fill } from "./dom.js";

/** The server's last reply, with `questions` kept from the last one that had them. */
export const state = { questions: [] };

/** This tab's own choices, which outlast a reload. */
export const view = {
  question: null,
  together: false,
  pinned: false,
  run: 0,
  ...JSON.parse(sessionStorage.getItem("view")),
  names: false,
  audit: false,
};

export const events = new EventTarget();
export const questionOf = (id) => state.questions.find((question) => question.id === id);

/** The grades in a row on one question before another may be proposed. Each change means a new prompt to read. */
const LEAST_RUN = 10;

let busy = false;

/** Run an action unless one is under way: a key pressed before the next answer shows must not grade it. */
export async function act(action) {
  if (busy) return;
  busy = document.querySelector("main").ariaBusy = true;
  const slow = setTimeout(() => document.body.classList.add("waiting"), 300);
  try {
    await attempt(action);
  } finally {
    busy = document.querySelector("main").ariaBusy = false;
    clearTimeout(slow);
    document.body.classList.remove("waiting");
  }
}

/** Run an action, and show why if it fails. */
export async function attempt(action) {
  try {
    await action();
    fill($("problem"));
  } catch (error) {
    fill($("problem"), error.message);
  }
}

/** Everything goes in the body, so that no answer or name ends up in an address. */
export async function post(name, body) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${name}`, options).catch(() => {
    throw new Error(
      "grader has stopped, so that last step was not saved. All before it was. Run the same command again to go on.",
    );
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** Do something on the server, and redraw from the state that it sends back. */
export async function call(name, body = {}) {
  const facts = {
    screen: location.hash.slice(1),
    version: state.version,
    stay: view.pinned || view.run < LEAST_RUN,
  };
  const reply = await (await post(name, { ...body, view: { ...view, ...facts } })).json();
  Object.assign(state, { loading: null }, reply);
  view.question = reply.question ?? view.question;
  sessionStorage.setItem("view", JSON.stringify(view));
  events.dispatchEvent(new Event("state"));
  return reply;
}

/** Show a screen, at another question if one is given. */
export async function go(screen, question = view.question) {
  if (question !== view.question) Object.assign(view, { question, pinned: false, run: 0 });
  if (location.hash !== `#${screen}`) history.pushState(null, "", `#${screen}`);
  await call("state");
  events.dispatchEvent(new Event("arrive"));
}
