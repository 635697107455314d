// The link that the app prints has the key as its fragment.
const key = location.hash.slice(1);
const box = document.querySelector("#key");
history.replaceState(null, "", location.pathname + location.search);
if (key && box) {
  box.value = key;
  box.form.submit();
} else if (key) {
  location.replace("/");
}
