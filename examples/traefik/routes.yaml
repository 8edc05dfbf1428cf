http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

  middlewares:
    weir:
      chain:
        middlewares: [weir-prepare, weir-ask, weir-tidy]

    # Traefik believes these if they are there, and a load balancer in front may
    # have passed on a client's. An empty value removes a header.
    weir-prepare:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
          Weir-Token: '{{ env "WEIR_API_TOKEN" }}'

    weir-ask:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        trustForwardHeader: true
        maxResponseBodySize: 1048576

    weir-tidy:
      headers:
        customRequestHeaders:
          Weir-Token: ""
