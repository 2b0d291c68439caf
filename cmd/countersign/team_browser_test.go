//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"

	"countersign/internal/team/teamtest"
)

// browser is Chromium with a device that makes passkeys.
type browser struct {
	testing.TB
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(teamtest.Need(t, "chromium", "chromium-browser", "google-chrome")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Env("HOME="+t.TempDir()), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	teamtest.Must(chromedp.Call(ctx, webauthn.Enable, webauthn.EnableParams{}))
	teamtest.Must(chromedp.Call(ctx, webauthn.AddVirtualAuthenticator, webauthn.AddVirtualAuthenticatorParams{Options: &webauthn.VirtualAuthenticatorOptions{
		Protocol: webauthn.AuthenticatorProtocolCtap2, Transport: webauthn.AuthenticatorTransportInternal,
		HasResidentKey: true, HasUserVerification: true, IsUserVerified: true, AutomaticPresenceSimulation: true,
	}}))
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for dialog, err := range dialogs {
			if err != nil {
				return
			}
			if dialog.Type != page.DialogTypeConfirm {
				t.Error("a script ran:", dialog.Message)
			}
			_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // if not, the next step times out
		}
	}()
	return browser{t, ctx}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

// text waits for an element to show want, across any reload, and returns all that it shows.
func (b browser) text(selector, want string) string {
	b.Helper()
	script := fmt.Sprintf(`document.readyState == "complete" && document.querySelector(%q)?.innerText || ""`, selector)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](script)); text != "" && strings.Contains(text, want) {
			return text
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.Fatalf("no %q in %s after a minute:\n%s", want, selector, text)
		}
	}
}

func (b browser) open(url, want string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
	b.text("body", want)
}

func (b browser) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// submit types in a form's first field, and presses its button.
func (b browser) submit(form, typed string) {
	b.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(form+" input:not([type=hidden])"), typed))
	b.click(form + " button")
}

// issue makes a link on the team's page.
func (b browser) issue(form, name string) string {
	b.Helper()
	b.submit(form, name)
	return b.text(form+" .issued", "/join#")
}

// confirm signs for the key that appears on the page.
func (b browser) confirm(question, then string) {
	b.Helper()
	b.text(".proposal", question)
	b.click(".proposal .primary")
	b.text("#members:not(:has(.proposal))", then)
}

// look checks that the page fits a phone and a desktop, and saves both if $COUNTERSIGN_TEST_SCREENSHOTS names a folder.
func (b browser) look(name string) {
	b.Helper()
	for _, width := range []int64{360, 1200} {
		b.do(chromedp.EmulateViewport(width, 640), chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
		overflow := teamtest.Must(chromedp.Run(b.ctx, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth")))
		if overflow > 0 {
			b.Errorf("%s is %d pixels too wide for %d", name, overflow, width)
		}
		if dir := os.Getenv("COUNTERSIGN_TEST_SCREENSHOTS"); dir != "" {
			png := teamtest.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
			teamtest.Must(0, os.WriteFile(filepath.Join(dir, fmt.Sprint(name, "-", width, ".png")), png, 0o644))
		}
	}
}
