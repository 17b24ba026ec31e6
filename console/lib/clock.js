// The service's time. Running steps and expiries are measured against it, since a laptop's clock can be far off.

/** A `Date` header has whole seconds, and takes a while to arrive. */
const TOLERANCE = 3000;

let offset = 0;

export const now = () => Date.now() + offset;

/** @param {Response} response */
export function setClockBy(response) {
  const difference = Date.parse(response.headers.get("Date") ?? "") + 500 - Date.now();
  if (Math.abs(difference - offset) > TOLERANCE) offset = difference;
}
