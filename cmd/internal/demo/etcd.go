package demo

import (
	"context"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/observer"
)

// The write that the story follows, on etcd and as a ConfigMap.
const (
	priceKey           = "/shop/price"
	oldPrice, newPrice = "10", "12"
)

// How long a question waits where a no is expected, and where a yes is.
const shortWait, longWait = "2s", "30s"

func (d *demo) healthyWrite(ctx context.Context) error {
	d.step(ctx, "A write to a healthy cluster passes")
	if err := d.put(ctx, oldPrice); err != nil {
		return err
	}
	d.say("Has every member got it? Each one counts only on its own evidence.")
	return d.check(ctx, d.question(), outcome{observer.VerdictObserved, "3 of 3"})
}

func (d *demo) cutOff(ctx context.Context) error {
	name := d.lagging.Name
	d.step(ctx, "A member is cut off, and the gate names it")
	if err := d.cutOffLagging(ctx); err != nil {
		return err
	}
	d.say("%s can no longer hear its peers. Clients still reach it.", name)
	if err := d.put(ctx, newPrice); err != nil {
		return err
	}
	if err := d.readLagging(ctx, oldPrice, "etcd called that a success, yet a local read on %s still says %s."); err != nil {
		return err
	}
	return d.checkNo(ctx, d.question(), name)
}

func (d *demo) majority(ctx context.Context) error {
	d.step(ctx, "A majority still passes")
	d.say("The default is all members, since a load balancer may send the next read to %s.", d.lagging.Name)
	d.say("Ask for less, and the answer does not wait for it.")
	return d.check(ctx, d.question("--quorum", "majority"), outcome{observer.VerdictObserved, "2 of 3"})
}

func (d *demo) heal(ctx context.Context) error {
	d.step(ctx, "The member comes back, and a waiting question opens")
	d.say("This question waits. One second in, %s gets its network back.", d.lagging.Name)
	if err := d.checkWhile(ctx, d.question("--timeout", longWait), d.lagging.Release, outcome{observer.VerdictObserved, "3 of 3"}); err != nil {
		return err
	}
	return d.readLagging(ctx, newPrice, "\nAnd a local read on %s now says %s.")
}

// cutOffLagging makes sure that it does not lead, so that writes go on with no election.
func (d *demo) cutOffLagging(ctx context.Context) error {
	err := d.etcd.MoveLeader(ctx, d.etcd.Member(0))
	d.lagging.Hold()
	return err
}

func (d *demo) put(ctx context.Context, price string) (err error) {
	if d.revision, err = d.etcd.Put(ctx, priceKey, price); err == nil {
		d.say("We set %s to %s. That is revision %d.", priceKey, price, d.revision)
	}
	return err
}

// question is about the last write.
func (d *demo) question(flags ...string) []string {
	return append([]string{"check", strconv.FormatInt(d.revision, 10), "--server", d.service.url}, flags...)
}

// readLagging says the sentence, of the member's name and the price, only if it is true.
func (d *demo) readLagging(ctx context.Context, want, sentence string) error {
	response, err := d.lagging.Client().Get(ctx, priceKey, clientv3.WithSerializable())
	if err != nil {
		return err
	}
	if len(response.Kvs) != 1 || string(response.Kvs[0].Value) != want {
		return fmt.Errorf("expected to read %s on %s, but got %v", want, d.lagging.Name, response.Kvs)
	}
	d.say(sentence, d.lagging.Name, want)
	return nil
}
