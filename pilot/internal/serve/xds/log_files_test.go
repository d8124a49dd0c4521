package xds

import (
	"testing"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
)

func TestALogFileIsUnwritableWhileAStreamThatRefusedItLasts(t *testing.T) {
	serve(t, func(f *fixture) {
		p := f.startEdge()
		f.configure(part{listenerType, "main", 2})
		p.expect("lds[+main]")
		p.send(&deltaRequest{TypeUrl: listenerType, ResponseNonce: p.last.GetNonce(), ErrorDetail: &statuspb.Status{
			Message: "Error adding/updating listener(s) main: unable to open file '/a': Permission denied\n" +
				"other: unable to open file '/b's': No such file or directory\n",
		}})
		f.expectWanted("/a /b's a edge r s")
		p.disconnect()
		f.expectWanted("")
	})
}
