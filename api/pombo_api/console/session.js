// The workspace and key of this tab.

const SESSION = "pombo.session";
const ENDING = "pombo.ending";

/** `{workspace, key}`, or null. */
export const session = JSON.parse(sessionStorage.getItem(SESSION));

export function signIn(credentials) {
  sessionStorage.setItem(SESSION, JSON.stringify(credentials));
  location.reload();
}

export function signOut(reason = "") {
  sessionStorage.removeItem(SESSION);
  sessionStorage.setItem(ENDING, JSON.stringify({ workspace: session.workspace, reason }));
  location.reload();
}

/** `{workspace, reason}` of the session that has just ended, once; otherwise null. */
export function takeEnding() {
  const ending = JSON.parse(sessionStorage.getItem(ENDING));
  sessionStorage.removeItem(ENDING);
  return ending;
}
