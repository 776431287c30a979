// Makes the rows of a long table one stop of the Tab key. The arrow keys, Home and End move between them.

/**
 * The stop is the row that last had the focus. At first it is the current row, or else the first.
 * @param {HTMLElement[]} rows Each has one button.
 */
export function makeOneTabStop(rows) {
  const buttons = rows.map((row) => /** @type {HTMLButtonElement} */ (row.querySelector("button")));
  let stop = buttons[rows.findIndex((row) => row.ariaCurrent)] ?? buttons[0];
  buttons.forEach((control, i) => {
    control.tabIndex = control === stop ? 0 : -1;
    control.onfocus = () => {
      stop.tabIndex = -1;
      stop = control;
      stop.tabIndex = 0;
    };
    control.onkeydown = (event) => {
      const target = { ArrowUp: i - 1, ArrowDown: i + 1, Home: 0, End: buttons.length - 1 }[event.key];
      if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      buttons[target]?.focus();
    };
  });
}
