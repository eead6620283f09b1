from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel(
            "Customer",
            [
                ("id", models.AutoField(primary_key=True)),
                ("name", models.CharField(max_length=40)),
                ("fax", models.CharField(max_length=20)),
                ("score", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            "Order",
            [
                ("id", models.AutoField(primary_key=True)),
                ("customer", models.ForeignKey("store.Customer", models.CASCADE)),
                ("quantity", models.IntegerField()),
                ("note", models.CharField(max_length=100)),
            ],
        ),
        migrations.CreateModel(
            "Product",
            [
                ("id", models.AutoField(primary_key=True)),
                ("title", models.CharField(max_length=40)),
                ("stock", models.IntegerField()),
            ],
        ),
    ]
