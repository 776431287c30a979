// The versions of a history: their names, their hashes as links, and the card of the selected one.
import { choose } from "../common/address.js";
import { button, element } from "../common/kit.js";

/**
 * @typedef {object} Version
 * @property {"main" | "branch" | "try" | "abandoned" | "merged"} kind
 * @property {string} version A commit's hash, or a label.
 * @property {string} name What a terminal calls it.
 * @property {string} [commit]
 * @property {string} [branch]
 * @property {string} [subject]
 * @property {number} [committed] In seconds since 1970.
 * @property {number} [after] The place of the main commit that it follows.
 * @property {boolean} [follows_gap] Commits without results lie between it and the version before it.
 */

const COMMIT_HASH = /^[0-9a-f]{7,64}$/;

/** The words for each kind of commit that has left the line of the main branch. */
const APART_WORDS = {
  abandoned: "abandoned by the main branch",
  merged: "on a side line that was merged",
};

/** How long a button says that it has copied, in milliseconds. */
const COPIED_MS = 1500;

/** @param {Version} version */
export function hasLeftMain({ kind }) {
  return kind in APART_WORDS;
}

/**
 * Returns a version's name for a URL. One commit may be on the main branch and on others too.
 * @param {Version} version
 */
export function versionKey({ kind, branch, version }) {
  if (kind === "main") return version;
  return `${branch ?? ""}:${kind}:${version}`;
}

/**
 * Returns the version that a URL names. The start of a hash is enough for a commit that was filed on the main
 * branch.
 * @param {import("./history.js").HistoryData} data
 * @param {string} key
 */
export function versionNamed({ commits, others }, key) {
  const exact = [...commits, ...others].find((version) => versionKey(version) === key);
  if (exact || !COMMIT_HASH.test(key)) return exact;
  return [...commits, ...others.filter(hasLeftMain)].find(({ commit, version }) =>
    (commit ?? version).startsWith(key),
  );
}

/**
 * Returns the words that follow a version's name if it is off the main branch, or else "".
 * @param {Version} version
 */
function placeOfVersion({ kind, branch }) {
  if (kind === "try") return " · try run";
  if (kind === "abandoned" || kind === "merged") return " · " + APART_WORDS[kind];
  return branch ? " · branch " + branch : "";
}

/** @param {number} seconds Since 1970. */
function commitTime(seconds) {
  // The slice leaves out the day of the week and the seconds.
  return new Date(seconds * 1000).toUTCString().slice(5, 22) + " UTC";
}

/**
 * Returns the lines of a tooltip that describe a version.
 * @param {Version} version
 */
export function describeVersion(version) {
  const lines = [version.name + placeOfVersion(version)];
  if (version.subject) lines.push(version.subject);
  if (version.committed) lines.push(commitTime(version.committed));
  return lines;
}

/**
 * Returns a button that puts some text on the clipboard.
 * @param {string} text
 */
function copyButton(text) {
  const made = element("button", "copy", "copy");
  made.ariaLabel = "Copy " + text;
  /** @param {ClipboardEvent} event */
  function supplyText(event) {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    made.textContent = "copied";
    setTimeout(() => (made.textContent = "copy"), COPIED_MS);
  }
  made.onclick = () => {
    // A page that is served over plain HTTP has no navigator.clipboard.
    document.addEventListener("copy", supplyText);
    document.execCommand("copy");
    document.removeEventListener("copy", supplyText);
  };
  return made;
}

/**
 * Returns a version's name, and a button that copies its whole hash. If the repository's address is known, the
 * name is a link to the commit.
 * @param {Version} version
 * @param {string | undefined} remote
 */
export function versionLabel(version, remote) {
  const hash = version.commit ?? version.version;
  const name = element("code", "hash", version.name);
  const label = element("span", "version", name, " ", copyButton(hash));
  if (remote && COMMIT_HASH.test(hash)) {
    const link = element("a", "", name);
    link.href = `${remote}/commit/${hash}`;
    link.rel = "noreferrer";
    link.draggable = false;
    label.prepend(link);
  }
  return label;
}

/**
 * Returns a button that selects a version, or that does nothing if there is none. Even then it can keep the focus.
 * @param {string} sign
 * @param {string} purpose
 * @param {Version | undefined} version
 */
function stepButton(sign, purpose, version) {
  const made = element("button", "", sign);
  made.ariaLabel = purpose;
  made.dataset.control = purpose;
  made.ariaDisabled = String(!version);
  if (version) made.onclick = () => choose({ commit: versionKey(version) }, "stepping");
  return made;
}

/**
 * Returns the card of the selected version, which stays at the bottom of the window.
 * @param {import("./history.js").HistoryData} data
 * @param {Version} version
 * @param {() => void} onClose
 */
export function versionCard(data, version, onClose) {
  const list = version.kind === "main" ? data.commits : data.others;
  const place = list.indexOf(version);
  const close = button("×", onClose);
  close.ariaLabel = "Select no commit";
  close.dataset.control = "close";
  const subject = element("span", "grow subject", version.subject ?? "");
  subject.title = version.subject ?? "";
  const time = version.committed ? commitTime(version.committed) : "";
  const buttons = [
    stepButton("←", "Earlier commit", list[place - 1]),
    stepButton("→", "Later commit", list[place + 1]),
  ];
  const made = element(
    "section",
    "card bar",
    versionLabel(version, data.remote),
    subject,
    element("span", "dim when", time + placeOfVersion(version)),
    element("span", "bar", ...buttons, close),
  );
  made.id = "commit";
  return made;
}
