webhook:
  # Where API servers reach the election webhook, such as https://HOST:PORT, if not by its Service.
  url: ""
