// The profiles on the page of a run. The URL's field "profile" has the place of the one that is open.
import { choose, chosen, fragmentWith } from "../common/address.js";
import { element } from "../common/kit.js";
import { PROFILE_FIELDS, ProfileView } from "../profile/profile_view.js";

/** @typedef {import("./entries.js").RunData["profiles"][number]} NamedProfile */

/**
 * Returns a link that opens a profile, or that closes the open one.
 * @param {string} words
 * @param {number} [place]
 * @param {number} [routineId] The function to select in it.
 * @param {number} [line] The line to mark in that.
 */
export function profileLink(words, place, routineId, line) {
  const cleared = Object.fromEntries(PROFILE_FIELDS.map((field) => [field, ""]));
  const fields = {
    ...cleared,
    profile: String(place ?? ""),
    function: String(routineId ?? ""),
    line: String(line ?? ""),
  };
  const link = element("a", "", words);
  link.href = fragmentWith(fields);
  link.onclick = (event) => {
    // With one of these keys, the link opens in another tab or window.
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(fields);
    scrollTo(0, 0);
    // The link has left the page, and the focus must not go with it.
    const wanted = routineId === undefined ? "main a" : ".source-lines";
    /** @type {HTMLElement | null} */ (document.querySelector(wanted))?.focus({ preventScroll: true });
  };
  return link;
}

/** Shows the profile that the URL names. Its view is kept while it stays open, and so is the focus in it. */
export class ProfilePane {
  /** @param {NamedProfile[]} profiles */
  constructor(profiles) {
    this.profiles = profiles;
    /** @type {{ profile: NamedProfile, view: ProfileView } | undefined} */
    this.open = undefined;
    addEventListener("keydown", (event) => this.open?.view.handleShortcut(event));
  }

  /**
   * Fills an element with the chosen profile. Returns false if none is chosen.
   * @param {HTMLElement} target
   */
  show(target) {
    const wanted = chosen("profile");
    const profile = this.profiles.find((_, place) => String(place) === wanted);
    if (!profile) {
      this.open = undefined;
      return false;
    }
    if (this.open?.profile !== profile) {
      this.open = { profile, view: new ProfileView(profile) };
      const title = [element("h2", "", profile.name), element("span", "dim", profile.about)];
      const heading = element("div", "bar", profileLink("← All benchmarks"), ...title);
      target.replaceChildren(heading, this.open.view.element);
    }
    this.open.view.update();
    return true;
  }
}
