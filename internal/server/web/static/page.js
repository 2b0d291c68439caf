// Forms post JSON to the API, and sign with a passkey when the server asks. Text from the server
// enters the page only as text, or as the server's own rendering of this same page.

const opened = performance.now();
const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const base64 = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const $ = (selector) => document.querySelector(selector);

async function post(path, body, credential) {
  const response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  const answer = await response.json();
  if (response.status === 428 && !body.signature) {
    return post(path, { ...body, signature: await sign(answer, credential) });
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function sign({ challenge, at }, credential) {
  const allowCredentials = credential ? [{ type: "public-key", id: credential }] : [];
  const { rawId, response } = await navigator.credentials.get({ publicKey: { challenge: bytes(challenge), allowCredentials, userVerification: "required" } });
  const passkey = { authenticator_data: base64(response.authenticatorData), client_data: base64(response.clientDataJSON), signature: base64(response.signature) };
  return { key: base64(rawId), at, passkey };
}

function say(parent, tag, className, text) {
  parent.querySelector(":scope > [role=alert]")?.remove();
  parent.append(Object.assign(document.createElement(tag), { className, textContent: text, role: "alert" }));
}

function complain(parent, error) {
  const known = {
    NotAllowedError: "No passkey signed, so nothing was done. Try again.",
    InvalidStateError: "This device already holds a passkey for this team, and a device is one person's.",
  };
  say(parent, "p", "note bad sentence", known[error.name] ?? error.message);
}

function fields(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const input of form.querySelectorAll("input")) {
    if ("list" in input.dataset) (body[input.name] ??= []).push(input.value);
    else body[input.name] = input.type === "checkbox" ? input.checked : input.value;
  }
  if ("timed" in form.dataset) body.took_ms = Math.round(performance.now() - opened);
  if ("nonce" in form.dataset) body.nonce = crypto.randomUUID();
  return body;
}

async function submit(form) {
  if (form.dataset.ask && !confirm(form.dataset.ask)) return;
  const answer = await post(form.dataset.post, fields(form));
  if (form.dataset.show) say(form, "pre", "command issued", form.dataset.show.replace("LINK", answer.link));
  else if (form.dataset.then) location.assign(form.dataset.then);
  else location.reload();
}

let busy = 0;

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const button = form.querySelector("button");
  button.disabled = true;
  busy++;
  try {
    await (form.id === "join" ? enrol(form) : submit(form));
  } catch (error) {
    complain(form, error);
  }
  busy--;
  button.disabled = false;
});

// follow replaces each data-live part of the page as the server's rendering of it changes. A part
// whose attribute has a value is replaced only when that does, so that what was typed in it stays.
async function follow(tick) {
  const last = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.dataset.live || part.innerHTML]));
  while (tick) {
    await pause(250);
    if (document.hidden && !$("#waiting")) continue; // browsers keep few connections to one server
    try {
      const response = await fetch(`${location.pathname}?after=${tick}`);
      if (response.status === 401) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      $("#offline").hidden = true;
      if (busy) continue;
      for (const part of fresh.querySelectorAll("[data-live]")) {
        const state = part.dataset.live || part.innerHTML;
        if (state !== last.get(part.id)) document.getElementById(part.id).replaceWith(part);
        last.set(part.id, state);
      }
      document.title = fresh.title;
      tick = fresh.body.dataset.tick;
    } catch {
      await pause(2000);
      $("#offline").hidden = false;
    }
  }
}

const token = location.hash.slice(1).split(".")[0];
let invitation;

async function invite() {
  try {
    invitation = await post("/auth/invitation", { token });
  } catch (error) {
    return complain($(".door"), error);
  }
  const { op, person, machine } = invitation.change;
  const titles = { "add-person": `Join as ${person}`, "add-key": `Add a key for ${person}`, "add-machine": `Add the machine ${machine}` };
  $("#invited").textContent = person ? titles[op] : "Start a team";
  $("#founder").hidden = Boolean(person);
  $("#founder input").required = !person;
  $("#join").hidden = Boolean(machine);
  $("#terminal").hidden = false;
  $("#terminal p").textContent = machine ? "Run this on that machine:" : "Or use an SSH key, in a terminal:";
  $("#terminal pre").textContent = `countersign team join '${location.href}'${machine ? "" : " --key ~/.ssh/id_ed25519"}`;
}

async function enrol(form) {
  const name = invitation.change.person || form.elements.name.value;
  const random = () => crypto.getRandomValues(new Uint8Array(32));
  // The challenge that counts is that of the signature which follows.
  const { rawId, response } = await navigator.credentials.create({
    publicKey: {
      challenge: random(),
      rp: { name: "countersign" },
      user: { id: random(), name, displayName: name },
      pubKeyCredParams: [-7, -8, -257].map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "required", userVerification: "required" },
      excludeCredentials: (invitation.passkeys ?? []).map((id) => ({ type: "public-key", id: bytes(id) })),
    },
  });
  const key = { public: base64(response.getPublicKey()), site: location.hostname, credential: base64(rawId) };
  const joined = await post("/auth/join", { token, name, key }, rawId);
  if (!invitation.team) return location.replace("/team");
  form.hidden = $("#terminal").hidden = true;
  $("#offered").hidden = false;
  $("#offered pre").textContent = joined.key;
}

// Passkeys work only under the server's own name, which 127.0.0.1 is not.
const site = $("[data-site]")?.dataset.site;
if (site && new URL(site).origin !== location.origin) location.replace(site + location.pathname);
if ($("#join")) {
  addEventListener("hashchange", () => location.reload());
  invite();
}
follow(document.body.dataset.tick);
