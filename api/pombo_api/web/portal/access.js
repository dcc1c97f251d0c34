// What the token allows, and the session that follows from it.

import { request } from "../base/api.js";
import { retrySeconds } from "../base/load.js";
import { createSession } from "../base/session.js";
import { createStore } from "../base/store.js";
import { closeDialog } from "../controls/dialog.js";
import { forgetSecrets } from "../parts/secrets.js";
import { offered, tellParent } from "./token.js";
import { reword, WORDS } from "./words.js";

const workspace = location.pathname.split("/")[2];

/** `{state, session, problem}`. The state is checking, open, expired or unavailable. */
export const access = createStore({ state: "checking" });

let accepted;
let timer;

function close(state, problem) {
  const before = access.get();
  closeDialog();
  access.set({ session: before.session, state, problem });
  if (state === "expired" && before.state !== "expired") tellParent("portal.expired");
}

/** A new token of the same kind keeps the session, and with it whatever the reader has typed. */
function open(token, { customer, read_only }) {
  let { session } = access.get();
  const sameCustomer = session?.customer === customer;
  if (!sameCustomer) forgetSecrets();
  if (sameCustomer && session.readOnly === read_only) {
    accepted.token = token;
    session.refresh();
  } else {
    closeDialog();
    const own = (accepted = { token });
    session = createSession({
      workspace,
      customer,
      reword,
      credential: () => own.token,
      onRefused: () => own.token === offered.get() && close("expired"),
      words: WORDS,
      seesCustomers: false,
      readOnly: read_only,
    });
  }
  access.set({ state: "open", session });
  tellParent("portal.ready");
}

export async function checkAccess() {
  clearTimeout(timer);
  const token = offered.get();
  if (!token) return close("expired");
  try {
    const rights = await request(token, "GET", `/portal/${workspace}/access`);
    if (token === offered.get()) open(token, rights);
  } catch (problem) {
    if (token !== offered.get()) return undefined;
    if ([401, 403].includes(problem.status)) return close("expired");
    problem.message = reword(problem);
    close("unavailable", problem);
    timer = setTimeout(checkAccess, retrySeconds(problem) * 1000);
  }
  return undefined;
}
