// Shows the sign-in form or the dashboard. Signing in and out reloads the page, so no state outlives its key.

import { startDeadLetters } from "./dead.js";
import { $ } from "./dom.js";
import { startEventDrawer } from "./event.js";
import { startFeed } from "./feed.js";
import { session, signOut } from "./session.js";
import { startSignIn } from "./sign-in.js";
import { startStats } from "./stats.js";
import { startSubscriptions } from "./subscriptions.js";

if (session) {
  document.title = `${session.workspace} · Pombo`;
  $("#workspace").textContent = session.workspace;
  $("#sign-out").onclick = () => signOut();
  $("#dashboard").hidden = false;
  startStats();
  startSubscriptions();
  startFeed();
  startDeadLetters();
  startEventDrawer();
} else {
  startSignIn();
}
