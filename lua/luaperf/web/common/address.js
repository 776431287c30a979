// Keeps what the reader chose in the fragment of the page's URL, such as "#metric=runtime&filter=json".
// A view can then be shared as a link, and Back returns to the view before.

/** @type {(() => void)[]} */
const addressListeners = [];

function addressFields() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * Returns the value of one field, or "" if the URL lacks it. Anyone can write a URL, so it may be any text.
 * @param {string} key
 */
export function chosen(key) {
  return addressFields().get(key) ?? "";
}

/**
 * Returns the URL's fragment after some changes. An empty value removes its field.
 * @param {Record<string, string>} changes
 */
export function fragmentWith(changes) {
  const fields = addressFields();
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") fields.delete(key);
    else fields.set(key, value);
  }
  return "#" + fields;
}

/**
 * Changes some fields as one step of the browser's history, and calls the listeners.
 * @param {Record<string, string>} changes An empty value removes its field.
 * @param {string} [gesture] Changes that follow each other with the same gesture make one step.
 */
export function choose(changes, gesture) {
  const fragment = fragmentWith(changes);
  if (fragment === fragmentWith({})) return;
  const continuesGesture = gesture !== undefined && history.state === gesture;
  if (continuesGesture) history.replaceState(gesture, "", fragment);
  else history.pushState(gesture, "", fragment);
  for (const listener of addressListeners) listener();
}

/**
 * Makes a text box write its text to a field. All that is typed in one go is one step of the history.
 * @param {HTMLInputElement} input
 * @param {string} key
 */
export function chooseByTyping(input, key) {
  input.oninput = () => choose({ [key]: input.value }, "typing " + key);
}

/**
 * Calls a function whenever a field changes, whether by `choose`, by Back or by a link.
 * @param {() => void} listener
 */
export function onChoice(listener) {
  addressListeners.push(listener);
  addEventListener("popstate", listener);
}
