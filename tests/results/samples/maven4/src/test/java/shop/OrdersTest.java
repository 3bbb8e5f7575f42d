package shop;

import static org.junit.Assert.assertFalse;
import static org.junit.Assert.fail;

import org.junit.Ignore;
import org.junit.Test;

public class OrdersTest {
    static int attempts;

    @Test
    public void settles() {
        fail("the flake");
    }

    @Test
    public void settlesTwice() {
        assertFalse(Boolean.getBoolean("broken"));
    }

    @Test
    public void sums() {}

    @Test
    public void passesOnRetry() {
        assertFalse(attempts++ == 0);
    }

    @Ignore("needs the card reader")
    @Test
    public void reads() {}
}
