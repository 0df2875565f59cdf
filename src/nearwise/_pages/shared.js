"use strict";

const byId = (id) => document.getElementById(id);

// A user's text enters the page as text nodes, or in markup that the server has escaped.
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

// The server's reply, whose `error` says what went wrong if anything did.
async function ask(address, body) {
  const posted = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, body && posted).catch(() => null);
  if (!response) return { error: "nearwise does not answer. If it was stopped, start it again and open the new address that it prints." };
  return response.json().catch(() => ({ error: `nearwise failed (status ${response.status}). Its terminal may say why.` }));
}
