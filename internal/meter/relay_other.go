//go:build !unix

package meter

import "net"

func frugalReader(from net.Conn) readFunc { return plainReader(from) }
