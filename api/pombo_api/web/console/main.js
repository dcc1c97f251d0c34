// The console: signs in with a workspace's key, which is kept for as long as the tab is.

import { fragment, go } from "../base/address.js";
import { html, render } from "../base/preact.js";
import { createSession, Session } from "../base/session.js";
import { Shell } from "./shell.js";
import { SignIn } from "./sign-in.js";

const CREDENTIALS = "pombo.session";
const ENDING = "pombo.ending";

const WORDS = {
  subscription: "subscription",
  deadLetter: "dead letter",
  deadPath: "dead",
  replay: "Replay",
  rewind: "Rewind",
  states: {},
  isOwnType: (pattern) => pattern.startsWith("pombo."), // notices need no declaration
  listOf: ({ customer }) => (customer ? `/customers/${customer}` : "/subscriptions"),
  listName: ({ customer }) => customer || "Subscriptions",
};

const stored = (name) => JSON.parse(sessionStorage.getItem(name));

function signIn(credentials) {
  sessionStorage.setItem(CREDENTIALS, JSON.stringify(credentials));
  location.reload();
}

function SignedIn({ credentials: { workspace, key } }) {
  // Loading the page again leaves nothing of the session in its memory.
  function signOut(reason) {
    sessionStorage.removeItem(CREDENTIALS);
    sessionStorage.setItem(ENDING, JSON.stringify({ workspace, reason }));
    location.reload();
  }
  const session = createSession({
    workspace,
    credential: () => key,
    onRefused: () => signOut("The key has stopped working. Sign in with another."),
    words: WORDS,
    seesCustomers: true,
    readOnly: false,
  });
  return html`<${Session.Provider} value=${session}><${Shell} signOut=${() => signOut()} /><//>`;
}

/** /console#evt_… is a short address of an event. */
function expandEventLink() {
  if (/^#evt_\w+$/.test(location.hash)) go(`#/events/${location.hash.slice(1)}`, { replace: true });
}
fragment.subscribe(expandEventLink);
expandEventLink();

const [credentials, ending] = [stored(CREDENTIALS), stored(ENDING)];
sessionStorage.removeItem(ENDING);
document.body.replaceChildren();
const page = credentials ? html`<${SignedIn} credentials=${credentials} />` : html`<${SignIn} ...${ending} done=${signIn} />`;
render(page, document.body);
