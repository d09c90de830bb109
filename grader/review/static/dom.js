// Builds the page from elements and text nodes. Nothing is ever parsed as HTML, so students' text stays text.

export const $ = (id) => document.getElementById(id);

// A browser drops some control characters, and lets others make a text read differently.
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Replace an element's content. Children that are false, null or empty are left out. */
export function fill(element, ...children) {
  const nodes = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(
    ...nodes.map((node) => (node instanceof Node ? node : `${node}`.replace(CONTROLS, "\ufffd"))),
  );
  return element;
}

/** An element from a name such as "p.quiet", its properties and its children. */
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = fill(document.createElement(tag), children);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.floor(share * 1000 + 1e-6) / 10}%`;
export const atLeast = (share) => percent(Math.floor(share * 100 + 1e-6) / 100);
export const some = (names) =>
  names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${number(names.length - 5)} more` : "");
export const key = (name) => h("kbd", { "aria-hidden": "true" }, name);
export const heading = (question) => [
  h("span.id", null, question.id),
  " ",
  question.untitled ? "" : question.question,
];

export function scoreOptions(scores, chosen) {
  return scores.map((score) => h("option", { value: score, selected: score === chosen }, `${score}`));
}

export function markCurrent(element, current, kind = "true") {
  if (current) element.setAttribute("aria-current", kind);
  else element.removeAttribute("aria-current");
}

/** Tell a screen reader. */
export function announce(...sentences) {
  fill($("spoken"), sentences.filter(Boolean).join(" "));
}
