// Who is signed in. The token stays in this tab's sessionStorage, and leaves it only in the Authorization header.

/** @import { Caller } from "../types" */

const KEY = "meshwright-token";

export const session = {
  /** @type {Caller | null} */
  caller: null,

  get token() {
    return sessionStorage.getItem(KEY);
  },

  /**
   * @param {string} token
   * @param {Caller} caller
   */
  begin(token, caller) {
    sessionStorage.setItem(KEY, token);
    this.caller = caller;
  },

  end() {
    sessionStorage.removeItem(KEY);
    this.caller = null;
  },

  /** Only decides what is offered. The service decides what is allowed. */
  get mayWrite() {
    return this.caller?.role === "operator" || this.caller?.role === "admin";
  },

  get isAdmin() {
    return this.caller?.role === "admin";
  },
};
