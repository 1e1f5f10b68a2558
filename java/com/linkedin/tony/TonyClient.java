package com.linkedin.tony;

import treadle.Launcher;

/** TonY's other way to submit. It is a command only: the API for embedding is not here. */
public final class TonyClient {
  private TonyClient() {}

  public static void main(String[] args) throws InterruptedException {
    Launcher.runAs(TonyClient.class, args);
  }
}
