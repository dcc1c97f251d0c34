import { html } from "../base/preact.js";

const PATHS = {
  activity: "M2 10h3.5L8 4l4 12 2.5-6H18",
  alert: "M10 3 2.5 16.5h15zM10 8.5v3.5M10 14.2v.1",
  back: "m12 5-5 5 5 5",
  book: "M10 5.5C8 4 5.5 4 3 4.5v11c2.5-.5 5-.5 7 1 2-1.5 4.5-1.5 7-1v-11C14.5 4 12 4 10 5.5v11",
  channel: "M3 4.5h14v9H9l-3.5 3v-3H3z",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  clock: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14M10 6.5V10l2.5 1.5",
  close: "m5 5 10 10M15 5 5 15",
  copy: "M7.5 7.5h9v9h-9zM12.5 7.5v-4h-9v9h4",
  customer: "M10 3.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M4 16.5c.5-3 3-4.3 6-4.3s5.5 1.3 6 4.3",
  download: "M10 3.5v9m-3.5-3.5 3.5 3.5L13.5 9M4 16.5h12",
  event: "M11 2.5 4.5 11H9.5L9 17.5 15.5 9h-5z",
  exit: "M8 3.5H4v13h4M8.5 10H17m-3-3 3 3-3 3",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  info: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14M10 9.5v4M10 6.8v.1",
  key: "M7 9.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7M9.5 10.5l7-7M14 6l2.5 2.5",
  overview: "M3.5 3.5h5v7h-5zM11.5 3.5h5v3.5h-5zM3.5 13.5h5v3h-5zM11.5 10h5v6.5h-5z",
  plus: "M10 4.5v11M4.5 10h11",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M13 13l4 4",
  send: "M17 3 3 8.5l6 2.5 2.5 6zM9 11l8-8",
  settings: "M3 6h7m4 0h3M3 14h3m4 0h7M12 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4M8 12a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  source: "M12 3.5h4v13h-4M3 10h9M9 7l3 3-3 3",
  type: "M3.5 3.5h6l7 7-6 6-7-7zM7 7v.1",
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
