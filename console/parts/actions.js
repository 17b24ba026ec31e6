// Buttons that send a request: one at a time, with a place for the refusal.

import { h, show } from "../lib/dom.js";
import { refusal } from "./status.js";

export class Actions {
  outcome = h("div", { class: "outcome" });
  #isBusy = false;

  /**
   * @param {string} failure The title of the notice if it fails.
   * @param {() => Promise<unknown>} act
   */
  async run(failure, act) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    show(this.outcome);
    try {
      await act();
    } catch (error) {
      show(this.outcome, refusal(failure, error));
    } finally {
      this.#isBusy = false;
    }
  }
}
