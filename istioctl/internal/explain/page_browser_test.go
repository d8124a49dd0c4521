package explain_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

var keep = flag.String("pages", "", "keep the pages in this folder, to look at them")

// driver opens each page in a frame, takes its steps, and says what is seen before the first and after each.
const driver = `<meta charset="utf-8"><pre id="out"></pre><script>
function faultsOf(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const measured = (element) => Object.assign(element.getBoundingClientRect(), {element});
  const words = ({element}) => JSON.stringify(element.parentNode.dataset.name ?? element.textContent);
  const faults = all("img, b[id]").map((element) => "markup: " + element.outerHTML);
  const canvas = page.getElementById("canvas").getBoundingClientRect();
  const scrolls = page.getElementById("hint").textContent.includes("Scroll for more");
  const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1;
  const things = all("#scene text, .node rect, .cell").map(measured).sort((a, b) => a.top - b.top);
  const scale = page.getElementById("scene").getCTM().a;
  things.forEach((a, i) => {
    if (!inside(a, canvas) || !scrolls && a.bottom > canvas.bottom + 1) faults.push(words(a) + " is out of view");
    const owner = a.element.closest(".node, .cell");
    if (a.element.tagName === "text") {
      const size = parseFloat(page.defaultView.getComputedStyle(a.element).fontSize) * scale;
      if (size < 10) faults.push(words(a) + " has a font of " + size + " pixels");
      const box = owner && a.element.parentNode.querySelector("rect").getBoundingClientRect();
      if (box && !(inside(a, box) && a.bottom <= box.bottom + 1)) faults.push(words(a) + " leaves its box");
    }
    // The boxes of two lines of text may touch, since each has room above and below its letters.
    for (let j = i + 1; j < things.length && things[j].top < a.bottom - 1; j++) {
      const b = things[j], both = a.element.tagName === b.element.tagName;
      if (a.left < b.right - 1 && b.left < a.right - 1 && (both || !owner?.contains(b.element))) {
        faults.push(words(a) + " covers " + words(b));
      }
    }
  });
  return faults.slice(0, 10);
}

async function take(step, frame) {
  const page = frame.contentDocument;
  const set = (id, value) => Object.assign(page.getElementById(id), {value}).dispatchEvent(new Event("input"));
  const before = frame.contentWindow.location.href;
  const moved = new Promise((done) => frame.contentWindow.addEventListener("hashchange", done, {once: true}));
  if (step.startsWith("?")) set("search", step.slice(1));
  else if (step.startsWith("=")) set("only", step.slice(1));
  else if (step.startsWith("~")) page.querySelector(step.slice(1)).dispatchEvent(new Event("pointerenter"));
  else if (/^#\w+=/.test(step)) frame.contentWindow.location.hash = step;
  else if (step) page.querySelector(step).dispatchEvent(new MouseEvent("click", {bubbles: true}));
  if (frame.contentWindow.location.href !== before) await moved;
}

(async () => {
  const seen = [];
  for (const {Page, Steps} of %s) {
    const frame = Object.assign(document.createElement("iframe"), {src: Page, width: 1500, height: 900});
    await new Promise((done) => { frame.onload = done; document.body.append(frame); });
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const texts = (elements) => [...elements].map((element) => element.textContent);
    const errors = [];
    frame.contentWindow.addEventListener("error", (event) => errors.push(event.message));
    for (const step of ["", ...(Steps ?? [])]) {
      await take(step, frame).catch((error) => errors.push(String(error)));
      seen.push({
        Step: Page + " " + step, Drawing: page.getElementById("scene").classList[0],
        Boxes: all("[data-name]").map((box) => box.dataset.name), Cells: all(".cell g").length,
        Edges: all(".edge").map((e) => e.getAttribute("class") + ": " + texts(e.querySelectorAll("text")).join(" | ")),
        Tips: texts(all(".edge title, .cell title")).join("\n").slice(0, 10000),
        Panel: page.getElementById("panel").innerText, Notice: page.getElementById("notice").innerText,
        Faults: [...errors.splice(0), ...faultsOf(page)],
      });
    }
    frame.remove();
  }
  document.getElementById("out").textContent = JSON.stringify(seen);
})();
</script>`

// visit is a page and some steps. A step is ?TEXT to search, =FILTER to choose, #KEY=VALUE to go there, ~SELECTOR to
// point, or a selector to click.
type visit struct {
	Page  string
	Steps []string
	graph *report.Graph
}

type view struct {
	Step, Drawing       string
	Boxes, Edges        []string
	Cells               int
	Tips, Panel, Notice string
	// Faults are script errors, foreign markup, and whatever is covered, out of view or too small to read.
	Faults []string
}

func chromium(t *testing.T) string {
	if os.Getenv("UNIT_TESTS_ONLY") != "" {
		t.Skip("needs a browser, so make test-unit leaves it out")
	}
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs a peer: chromium on PATH")
	}
	return browser
}

// browse returns a view for each page as it opens, and one for each step.
func browse(t *testing.T, browser string, visits []visit) (views []view) {
	dir := t.TempDir()
	if *keep != "" {
		dir = *keep
	}
	for _, v := range visits {
		var page bytes.Buffer
		must(t, explain.Page(printable.Writer{Raw: &page}, v.graph)) // As istioctl writes it.
		must(t, os.WriteFile(filepath.Join(dir, v.Page), page.Bytes(), 0o600))
	}
	plan, err := json.Marshal(visits)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "driver.html"), fmt.Appendf(nil, driver, plan), 0o600))
	dom, err := exec.CommandContext(t.Context(), browser, "--headless", "--no-sandbox", "--disable-gpu",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+t.TempDir(), "--allow-file-access-from-files", "--virtual-time-budget=20000", "--dump-dom",
		"file://"+filepath.Join(dir, "driver.html")).Output()
	must(t, err)
	must(t, json.Unmarshal([]byte(html.UnescapeString(regexp.MustCompile(`(?s)<pre id="out">(.*?)</pre>`).
		FindStringSubmatch(string(dom))[1])), &views))
	return views
}
