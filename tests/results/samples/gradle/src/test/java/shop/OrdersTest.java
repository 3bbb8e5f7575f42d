package shop; import org.junit.*; public class OrdersTest { @Test public void settles(){Assert.fail("late");} @Test public void sums(){} }
