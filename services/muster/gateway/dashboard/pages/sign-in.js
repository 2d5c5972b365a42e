import { h } from "../dom.js";
import { prose } from "../parts.js";
import { brand } from "../shell.js";

export function signInPage(refusal, onToken) {
  function onsubmit(event) {
    event.preventDefault();
    onToken(document.getElementById("token").value.trim(), document.getElementById("remember").checked);
  }
  // The field has no name, so that no way of submitting the form can put the token in a URL.
  const field = { id: "token", type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" };
  return h(
    "main.gate",
    { key: "gate" },
    h(
      "form.card",
      { onsubmit },
      brand(),
      h("h1", "Sign in"),
      h("p", "Open the link that ", h("code", "muster up"), " printed, or paste a token."),
      refusal && h("p.alert.bad", { role: "alert" }, prose(refusal)),
      h("label.field", h("span", "Token"), h("input", { ...field, placeholder: "muster_…", autofocus: true })),
      h("label.check", h("input", { id: "remember", type: "checkbox" }), "Stay signed in on this browser"),
      h("button.primary", "Sign in"),
      h("p.faint", "Whoever runs the gateway makes one with ", h("code", "muster token issue NAME --role viewer"), "."),
    ),
  );
}
