package demo

import (
	"context"
	"fmt"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

const damagedPrice = "99"

// damage leaves the cluster sound again, since the later steps and --stay go on with it.
func (d *demo) damage(ctx context.Context) error {
	name := d.lagging.Name
	d.step(ctx, "A member's data is damaged, and diff names the key")
	for _, key := range []string{"/shop/stock", "/shop/orders"} {
		if _, err := d.etcd.Put(ctx, key, "1"); err != nil {
			return err
		}
	}
	d.say("We write two more keys. Then we stop %s, change a value in its database file, and start it again.", name)
	if err := d.editLagging(ctx, damagedPrice); err != nil {
		return err
	}
	if err := d.readLagging(ctx, damagedPrice, "It rejoins and catches up, yet a local read on %s says %s."); err != nil {
		return err
	}
	diff := []string{"diff", "--endpoints", d.etcd.Member(0).ClientURL}
	d.command(diff)
	found := ask(ctx, diff)
	if err := d.show(ctx, found, outcome{observer.VerdictDiverged, "keep clients off " + name}); err != nil {
		return err
	}
	if !strings.Contains(found.table, priceKey) {
		return fmt.Errorf("expected diff to name %s", priceKey)
	}

	d.say("\nThat is the repair for a real cluster. Here we just undo the edit.")
	if err := d.editLagging(ctx, newPrice); err != nil {
		return err
	}
	return d.check(ctx, diff, outcome{verdict: observer.VerdictEqual})
}

// editLagging changes the price in the lagging member's database, without a write to the cluster.
func (d *demo) editLagging(ctx context.Context, price string) error {
	if err := d.lagging.WaitHealthy(ctx); err != nil {
		return err
	}
	d.lagging.Stop()
	if err := d.lagging.AlterValue(priceKey, price); err != nil {
		return err
	}
	return d.lagging.Start(ctx)
}
