// The sign-in form.

import { request } from "./api.js";
import { onSubmit } from "./dialogs.js";
import { $, notify } from "./dom.js";
import { signIn, takeEnding } from "./session.js";

async function check(credentials) {
  if (!/^[a-z0-9][a-z0-9_-]*$/.test(credentials.workspace)) {
    throw new Error("A workspace's id has only a-z, 0-9, _ and -.");
  }
  if (!/^ask_[!-~]+$/.test(credentials.key)) {
    throw new Error("The console takes a secret key, which starts with ask_.");
  }
  try {
    await request(credentials, "GET", "/stats");
  } catch (error) {
    if (error.status === 401) throw new Error("This key is unknown, or has been revoked.");
    // Only a working key of this workspace is told which permission it lacks.
    if (!error.lacksPermission) throw error;
  }
}

export function startSignIn() {
  const form = $("#sign-in form");
  const { workspace, key } = form.elements;
  const ending = takeEnding();
  if (ending) {
    workspace.value = ending.workspace;
    notify($(".notice", form), ending.reason);
  }
  onSubmit(form, async () => {
    const credentials = { workspace: workspace.value.trim(), key: key.value.trim() };
    await check(credentials);
    signIn(credentials);
  });
  $("#sign-in").hidden = false;
  key.focus();
}
