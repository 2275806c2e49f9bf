// Each option holds its key's pictures as gzipped HTML, in which all users' text is escaped.
const choice = document.getElementById("key");
choice.addEventListener("change", async () => {
  const option = choice.selectedOptions[0];
  const bytes = Uint8Array.from(atob(option.dataset.panel), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const html = await new Response(unpacked).text();
  if (option.selected) document.getElementById("panel").innerHTML = html;
});
